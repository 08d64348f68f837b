"""How many cores a command may use, and how one of them works a step ahead of another."""

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")

_MOST_WORKERS = 8  # beyond that, writing the output is the limit
_SHARE_OF_FREE_MEMORY = 1 / 4  # the rest belongs to the gateway's own work


def spare_memory() -> int:
    """In bytes, within the limits of this process's control groups."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError):  # not Linux
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        for group in own, *own.parents:
            with suppress(OSError, ValueError):  # no limit
                free = min(free, int(Path(f"/sys/fs/cgroup{group}/memory.max").read_text()))
    return int(free * _SHARE_OF_FREE_MEMORY)


def affordable_workers(bytes_each: int) -> int:
    """One, and as many more as there are cores and spare memory for."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS, 1 + spare_memory() // bytes_each)


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, each made in another thread while the one before is in use. None may be None."""
    from concurrent.futures import ThreadPoolExecutor

    thread = ThreadPoolExecutor(1)
    try:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
    finally:
        thread.shutdown(wait=False)
