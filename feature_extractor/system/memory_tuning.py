"""Keeps a process's resident memory near what it really uses."""

import ctypes
import mmap
import re
import sys
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGEST_REUSED, _MOST_KEPT = 8 << 20, 32 << 20  # a full batch of records takes 6 MB
_PR_SET_THP_DISABLE = 41
# An entry of /proc/self/smaps for a read-only part of a library, of which no page differs from the file.
_UNCHANGED_LIBRARY = re.compile(
    rb"^(\w+)-(\w+) r-.p .*\.so.*\n(?:[A-Z].*\n)+?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB$", re.MULTILINE
)


def limit_allocator() -> None:
    """Call it before any thread starts or table is made."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)  # or each thread keeps a heap of its own at that heap's largest
    libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)  # or one entry of a sparse table takes 2 MB


def reuse_freed_memory() -> None:
    """Otherwise glibc gives back the pages of each batch, and takes a fault for each in the next."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)


def sparse_memory(size: int) -> mmap.mmap:
    """Zeros that take memory one small page at a time, as they are touched."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_NOHUGEPAGE)
    return memory


def use_huge_pages(address: int, size: int) -> None:
    """For a table that is filling up: they make it faster to reach, and waste little."""
    if sys.platform == "linux":
        start = address - address % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)


def release_free_memory() -> None:
    """glibc would keep what a flood, a stall or a round once took, wherever something newer lies above it."""
    ctypes.CDLL(None).malloc_trim(0)


def release_start_up_pages() -> None:
    """Much of the libraries' code ran only as they loaded. A page needed again is read again."""
    release_free_memory()
    libc = ctypes.CDLL(None)
    for edges in _UNCHANGED_LIBRARY.findall(Path("/proc/self/smaps").read_bytes()):
        start, end = (int(edge, 16) for edge in edges)
        libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
