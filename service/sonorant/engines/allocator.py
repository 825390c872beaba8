"""Keeping freed memory, so that each step does not fault its tensors in anew, and returning it."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8
_MEBIBYTE = 2**20


def keep_freed_memory() -> None:
    """For the whole process. By default glibc gives back blocks of a few MB as they are freed.

    Call it before any thread starts. One that has begun keeps an arena of its own, whose free end
    `return_freed_memory` cannot give back.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # Limit the arenas, because each request thread would otherwise keep its own freed memory.
    libc.mallopt(_ARENA_MAX, 1)
    libc.mallopt(_MMAP_THRESHOLD, 16 * _MEBIBYTE)
    libc.mallopt(_TRIM_THRESHOLD, 128 * _MEBIBYTE)
    # A thread's arena is made of 64 MiB heaps, and keeps an empty one only with this much padding.
    libc.mallopt(_TOP_PAD, 64 * _MEBIBYTE)


def return_freed_memory() -> None:
    """Hand every free page back to the system, even from the middle of the heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
