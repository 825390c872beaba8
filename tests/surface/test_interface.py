"""The routes and flags that users' programs call. A change to either list needs its docs.

To remove or rename one breaks those programs, and needs an upgrade step in CHANGELOG.md.
"""

from pathlib import Path

from typer.main import get_command

from sonorant.api.app import ROUTES
from sonorant.cli import app


def listed(name):
    return Path(__file__).with_name(name).read_text().splitlines()


def flags(command, words="sonorant"):
    for parameter in command.params:
        for flag in (*parameter.opts, *parameter.secondary_opts):
            if flag.startswith("-"):
                yield f"{words} {flag}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield f"{words} {name}"
        yield from flags(subcommand, f"{words} {name}")


def routes():
    for route in ROUTES:
        role = "anyone" if route.public else "admin" if route.admin else "speak"
        yield f"{route.path} {route.method} {role}"


def test_the_routes_and_who_may_call_them():
    assert sorted(routes()) == listed("routes.txt")


def test_the_commands_and_their_flags():
    assert sorted(flags(get_command(app))) == listed("flags.txt")
