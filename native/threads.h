// How a kernel divides its work among threads, and the scratch memory that each one gets.

#pragma once

#include <sched.h>

#include <atomic>

#include "simd.h"

// The kernels run on torch's pool of threads, in the libgomp that torch has already loaded. They
// call it by name because under clang `#pragma omp parallel` would link a second runtime.
extern "C" {
void GOMP_parallel(void (*function)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num();
int omp_get_num_threads();
}

struct Range {
    int begin, end;
};

// What a team's threads count together. Each has a cache line, since some spin on it.
struct Counters {
    alignas(64) std::atomic<int> arrivals{0};
    alignas(64) std::atomic<int> tasks_taken{0};
    alignas(64) std::atomic<int> tasks_done{0};
};

// It spins. OpenMP's barrier sleeps as soon as the process has more threads than cores, and waking
// takes longer than the work between two of a decoder layer's twelve barriers.
inline void wait_until(const std::atomic<int>& counter, int goal) {
    for (int spins = 0; counter < goal; spins++) {
        if (spins < 2000) relax();
        else sched_yield();
    }
}

// One thread's view of the team that runs a kernel. All of them must make the same calls.
struct Team {
    int thread, size;
    Counters& counters;
    mutable int tasks = 0;  // in all the loops so far

    // This thread's part of `count` tasks.
    Range share(int count) const {
        return {int(long(count) * thread / size), int(long(count) * (thread + 1) / size)};
    }

    void barrier() const { wait_until(counters.arrivals, (counters.arrivals++ / size + 1) * size); }

    // Calls `body(task)` for each of `count` tasks. A thread takes the next task when it is free.
    // It waits for the tasks and not for the threads, so one that is slow to wake delays nobody.
    template <class Body>
    void for_each(int count, Body body) const {
        start_each(count, body);
        wait();
    }

    void wait() const { wait_until(counters.tasks_done, tasks); }

    // The same, but these tasks may still be running when it returns.
    template <class Body>
    void start_each(int count, Body body) const {
        const int first = tasks;
        tasks += count;
        for (int task; (task = counters.tasks_taken) < tasks;) {
            if (!counters.tasks_taken.compare_exchange_weak(task, task + 1)) continue;
            body(task - first);
            counters.tasks_done++;
        }
    }
};

// Calls `body(team)` on each of at most `context.threads` threads, and waits for them all.
template <class Body>
void parallel(const sn_context& context, Body body) {
    Counters counters;
    auto run = [&] { body(Team{omp_get_thread_num(), omp_get_num_threads(), counters}); };
    GOMP_parallel([](void* data) { (*(decltype(run)*)data)(); }, &run, context.threads, 0);
}

// For a kernel that is a single loop.
template <class Body>
void for_each(const sn_context& context, int count, Body body) {
    parallel(context, [&](const Team& team) { team.start_each(count, body); });
}

// Scratch memory

constexpr size_t CACHE_LINE = 64;

template <class Item>
struct PerThread {
    uintptr_t first;
    size_t stride;
    Item* of(int thread) const { return (Item*)(first + thread * stride); }
    Item* of(const Team& team) const { return of(team.thread); }
};

// Divides memory into arrays that each take whole cache lines.
class Arena {
    const uintptr_t start;
    size_t used = 0;

  public:
    explicit Arena(const void* memory) : start(uintptr_t(memory)) {}

    static size_t whole_lines(size_t bytes) {
        return (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    }

    template <class Item>
    Item* take(size_t count) {
        const uintptr_t array = start + used;
        used += whole_lines(count * sizeof(Item));
        return (Item*)array;
    }

    size_t size() const { return used; }
};

// The caller's scratch memory. A kernel takes all of its arrays first, and returns SN_NEEDS_SCRATCH
// without touching them unless they fit.
class Scratch {
    sn_context& context;
    Arena arena;

  public:
    explicit Scratch(sn_context& context)
        : context(context), arena((void*)Arena::whole_lines(uintptr_t(context.scratch))) {}

    template <class Item>
    Item* shared(size_t count) {
        return arena.take<Item>(count);
    }

    template <class Item>
    PerThread<Item> per_thread(size_t count) {
        const size_t stride = Arena::whole_lines(count * sizeof(Item));
        return {uintptr_t(arena.take<char>(stride * context.threads)), stride};
    }

    bool fits() {
        context.scratch_needed = CACHE_LINE + arena.size();  // with room to align the first array
        return context.scratch_needed <= context.scratch_size;
    }
};
