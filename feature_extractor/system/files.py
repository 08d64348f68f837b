"""Writes a file so that it is never seen half written, or so that it never reaches the disk."""

import ctypes
import os
from pathlib import Path

_CLOSE_ON_EXEC = 1


def write_atomically(path: Path | str, data: bytes, mode: int = 0o666) -> None:
    """After a power cut the file holds the old contents or the new, never a mixture."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        os.fsync(folder)
    finally:
        partial.unlink(missing_ok=True)
        os.close(folder)


def write_private(path: Path, text: str) -> None:
    write_atomically(path, text.encode(), 0o600)


def create_in_memory(name: str) -> int:
    """A descriptor, as from `os.memfd_create`, which conda-forge's builds of Python lack."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
