"""Tuning the C allocator for work on large arrays."""

import ctypes
import platform


def reuse_memory() -> None:
    """Have glibc keep large freed blocks for reuse.

    By default it maps each afresh, and the page faults take three quarters of a large round
    and a fifth of a training step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in {trim_threshold: 1 << 30, mmap_max: 0, arena_max: 1}.items():
            ctypes.CDLL(None).mallopt(option, value)
