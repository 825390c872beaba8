"""The cores and the memory that this process may use, in a container too."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.15
_IDLE_SECONDS = 0.02
"""What other programs did while this one was idle says little about what they do now."""


def usable_cores(root: Path = Path("/")) -> int:
    """`OMP_NUM_THREADS`, or else the least of the physical cores, the mask and the CPU quota."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    limits = [len(_allowed_cpus()), psutil.cpu_count(logical=False) or len(_allowed_cpus())]
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, then v1
        # Rounded down, because a thread that is throttled holds up its whole team.
        limits += [max(1, quota // period) for quota, period in _cgroup_limits(root, "cpu", files)]
    return min(limits)


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes."""
    limits = [psutil.virtual_memory().total]
    for file in ("memory.max", "memory.limit_in_bytes"):
        limits += [limit for (limit,) in _cgroup_limits(root, "memory", [file])]
    return min(limits)


class FreeCores:
    """How many CPUs other programs left to this one while it last worked. Any thread may ask."""

    def __init__(self) -> None:
        self._count = len(_allowed_cpus())
        self._sample = 0.0, 0.0
        self._worked_at = -math.inf

    def count(self) -> int:
        (then, free_then), now = self._sample, time.monotonic()
        if now - self._worked_at > _IDLE_SECONDS:
            self._sample = now, _seconds_free()
        elif now - then >= _SAMPLE_SECONDS:
            self._sample = now, _seconds_free()
            self._count = max(1, round((self._sample[1] - free_then) / (now - then)))
        return self._count

    def note_work(self) -> None:
        self._worked_at = time.monotonic()


def _seconds_free() -> float:
    """The CPUs' time so far that was idle, this process's, or that of programs that give way."""
    allowed = _allowed_cpus()
    cpus = [each for index, each in enumerate(psutil.cpu_times(percpu=True)) if index in allowed]
    unused: float = sum(
        getattr(cpu, kind, 0) for cpu in cpus for kind in ("idle", "iowait", "nice")
    )
    return time.process_time() + unused


def _allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _cgroup_limits(root: Path, controller: str, files: list[str]) -> Iterator[list[int]]:
    """The numbers in those files, of this process's cgroup and of each above it that sets a limit.

    Some folders may not exist: a container can have its own cgroup mounted as the top of the tree.
    """
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            tree, own = (
                root / "sys/fs/cgroup" / (controllers and controller),
                Path(path.lstrip("/")),
            )
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # With no limit, v2 says "max" and v1 says -1.
                    text = " ".join((tree / folder / name).read_text() for name in files)
                    if min(numbers := [int(word) for word in text.split()]) > 0:
                        yield numbers
