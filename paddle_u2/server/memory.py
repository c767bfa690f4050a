"""Suits glibc's allocator to streams, whose caches are made in one thread and freed in another."""

import ctypes
import gc
import platform

ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """With a heap for each thread, a stream would take half as much memory again."""
    if _GLIBC:
        _GLIBC.mallopt(ARENA_MAX, 1)


def give_back_freed_memory() -> None:
    gc.collect()  # closed connections are cycles
    if _GLIBC:
        _GLIBC.malloc_trim(0)
