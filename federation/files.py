"""Writes that survive a power cut: a file has its old content or its new one."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """The file is readable by its owner alone."""
    partial = path.with_name(f".{path.name}.partial")
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
