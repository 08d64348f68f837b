"""Checks the name of a file that a command is to write, before the work and not after."""

import os
from pathlib import Path

from feature_extractor.capture.files import is_capture
from feature_extractor.errors import InputError
from meterwatch.reading import load_packet_path


def require_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: its folder is missing or not writable")
    refuse_capture(path)


def refuse_capture(path: Path) -> None:
    if not path.is_file():
        return
    load_packet_path()
    if is_capture(path):
        raise InputError(f"{path} is a capture; name another file")
