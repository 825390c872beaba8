"""The slow tests run first, and under CI a skip fails unless its exact reason is listed here."""

import os

import pytest

SLOW_FOLDERS = ("cluster", "kokoro", "surface", "contract", "whisper", "native", "playground")
"""Started first, so that no process is left to finish a long file alone."""

ALLOWED_SKIPS = {
    # Only some processors have these instructions.
    "needs AVX-512 BF16",
    # On an Arm machine the ordinary tests run the Arm kernels.
    "Arm needs no emulator",
    # A container may forbid new namespaces, and without them Ray listens on every address.
    "needs Linux's unshare, to keep Ray off the network",
    # A container may have no ::1.
    "no IPv6",
}


def pytest_configure(config):
    # xdist would otherwise start with the files that have the most tests, which are quick ones.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_unlisted_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_unlisted_skip((yield))


def _fail_unlisted_skip(report):
    # pytest also reports an expected failure as skipped, although that test has run.
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        path, line, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
        if reason not in ALLOWED_SKIPS:
            report.outcome = "failed"
            report.longrepr = (
                f"{path}:{line}: tests/conftest.py allows no skip for {reason!r} in CI"
            )
    return report
