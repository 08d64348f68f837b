"""Opens a capture so that a service can stop reading it, even if it is a pipe that stays silent."""

import io
import os
import select
from collections.abc import Callable
from pathlib import Path
from typing import Any

_TICK_MS = 200


class Stopped(Exception):
    """The reader no longer wants the rest."""


def open_stoppable(file: Path | int, goes_on: Callable[[], bool]) -> io.BufferedReader:
    """`goes_on` is asked before each read, and five times a second while one waits. False raises Stopped."""
    return io.BufferedReader(_StoppableFile(file, goes_on))


class _StoppableFile(io.FileIO):
    def __init__(self, file: Path | int, goes_on: Callable[[], bool]) -> None:
        super().__init__(file, closefd=isinstance(file, Path), opener=_without_waiting_for_a_writer)
        self._goes_on, self._readable = goes_on, select.poll()
        self._readable.register(self, select.POLLIN)

    def readinto(self, buffer: Any) -> int:
        while self._goes_on():
            if self._readable.poll(_TICK_MS) and (count := super().readinto(buffer)) is not None:
                return count
        raise Stopped


def _without_waiting_for_a_writer(path: Any, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
