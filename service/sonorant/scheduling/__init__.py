"""The one inference queue, and its workers. docs/contributing/architecture.md has the rules.

task     a job, with its priority and its state
policy   which tasks run next, and on how many cores
speed    how fast each model is, as measured
memory   the budget, and who waits for room in it
queue    the lock around all of those, and the places that requests hold
worker   the threads that call the engines
"""
