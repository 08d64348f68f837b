"""Keeps the agent's resident memory near what it really uses."""

import ctypes
import mmap

import psutil

_M_ARENA_MAX = -8
_PR_SET_THP_DISABLE = 41


def allocate_frugally() -> None:
    """Call it before any thread starts or table is made."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)  # or each thread keeps a heap of its own at that heap's largest
    libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)  # or one entry of a sparse table takes 2 MB


def release_start_up_pages() -> None:
    """Much of the libraries' code ran once. A page that is needed again is read again."""
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    for mapping in psutil.Process().memory_maps(grouped=False):
        if ".so" in mapping.path and "w" not in mapping.perms and not (mapping.anonymous or mapping.swap):
            start, end = (int(edge, 16) for edge in mapping.addr.split("-"))
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
