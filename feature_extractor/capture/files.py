"""Capture files, folders and standard input as one stream of frames."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing, suppress
from copy import copy
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from feature_extractor.capture.frames import MAX_FRAME, NO_TIME, FrameBatch
from feature_extractor.capture.one_file import STDIN, NotACapture, name_of, read_file
from feature_extractor.capture.stoppable import Stopped
from feature_extractor.compiled.layout import SECOND, allocate
from feature_extractor.decode.wiring import LINK_TYPES
from feature_extractor.errors import InputError

_READ_SIZE = 1 << 19  # still in the processor's cache when it is decoded
_PEEK_SIZE = 1 << 13
# How far a file is searched for an overlap. For rotated files, which have none, that is read twice.
_SHARE_SEARCHED, _MOST_SEARCHED = 1 / 16, 1 << 26


def is_capture(path: Path) -> bool:
    try:
        CaptureFiles([path])
    except NotACapture:
        return False
    return True


class _File(NamedTuple):
    start: Any  # the time of its first packet, or None for a pipe, which can be read only once
    path: Path
    size: int = 0
    link_type: int = -1  # of its first packet

    def begins_another_capture(self, last_ts: int) -> bool:
        return self.start is not None and NO_TIME < self.start < last_ts - SECOND


class CaptureFiles:
    """Reads files in the order of their first packets, so connections run on across rotated files.

    A file that starts before the previous one ended is another capture, and shares no state with it.
    With `bpf`, only the frames that pass that capture filter are read, as on an interface.
    """

    def __init__(
        self, paths: Iterable[str | os.PathLike[str]], read_size: int = _READ_SIZE, bpf: str = ""
    ) -> None:
        self._bpf, self._read_size = bpf, min(read_size, MAX_FRAME)
        self._set_up(0, ())
        found = [entry for path in paths for entry in self._captures_at(Path(path))]
        self.has_pipe = any(file.start is None for file in found)
        self._files = found if self.has_pipe else sorted(found)
        self.count, self.size = len(found), sum(file.size for file in found)

    def _set_up(self, first: int, stops: Container[int]) -> None:
        self.batch = allocate(FrameBatch)
        self._filter = None
        if self._bpf:
            from feature_extractor.capture.file_filter import FileFilter

            self._filter = FileFilter(self._bpf, self.batch)
        self.warnings: list[str] = []
        self.on_progress: Callable[[int], object] = lambda bytes_read: None
        self.goes_on: Callable[[], bool] | None = None  # False ends the stream as it stands
        self._first, self._stops, self._last_ts = first, stops, 0
        self.next_file = first  # the number of the first that has not been read

    def likely_capture_starts(self, least_bytes: int) -> list[int]:
        """The numbers of files that overlap the one before them, at least this many bytes apart.

        Only the beginning of that one is read, so its clock may yet step back. A `part` finds out.
        """
        starts, bytes_since, bytes_left = [], 0, 0 if self.has_pipe else self.size
        for number, (previous, file) in enumerate(pairwise(self._files), 1):
            bytes_since, bytes_left = bytes_since + previous.size, bytes_left - previous.size
            is_worthwhile = min(bytes_since, bytes_left) >= least_bytes and file.link_type in LINK_TYPES
            if is_worthwhile and self._soon_overlaps(previous, file):
                starts.append(number)
                bytes_since = 0
        return starts

    def part(self, first: int, stops: Container[int]) -> Self:
        """The files from number `first`, up to the first of `stops` that does begin another capture."""
        part = copy(self)
        part._set_up(first, stops)
        return part

    def fill(self) -> Iterator[None]:
        with suppress(Stopped):
            yield from self._read_files()
        yield from self._end_capture()

    def _read_files(self) -> Iterator[None]:
        batch, bytes_before = self.batch[0], 0
        frames, undecodable, any_decodable = batch["frames"], [], False
        for number in range(self._first, self.count):
            file = self._files[number]
            if file.begins_another_capture(self._last_ts):
                if number in self._stops and any_decodable:
                    break
                yield from self._end_capture()
            position, link_types, is_decodable = 0, set[int](), False
            for position in read_file(file.path, self.batch, self._read_size, self.warnings, self.goes_on):
                if count := int(batch["count"]):
                    if not is_decodable:
                        link_types.update(frames["link_type"][:count].tolist())
                        is_decodable = not link_types.isdisjoint(LINK_TYPES)
                    self._last_ts = int(frames[count - 1]["ts"])
                    if self._filter:
                        self._filter.apply()
                    yield
                self.on_progress(bytes_before + position)
            bytes_before, self.next_file = bytes_before + position, number + 1
            any_decodable |= is_decodable
            if link_types and not is_decodable:
                undecodable.append(f"{name_of(file.path)}: link type {min(link_types)} is not supported")
        if undecodable and not any_decodable:
            raise InputError(f"{undecodable[0]}, so no packet could be decoded")
        self.warnings += undecodable

    def _end_capture(self) -> Iterator[None]:
        self.batch["count"] = self.batch["taken"] = self._last_ts = 0
        self.batch["ends_capture"] = True
        yield
        self.batch["ends_capture"] = False

    def _captures_at(self, path: Path) -> list[_File]:
        if str(path) == STDIN or path.is_fifo() or path.is_char_device():
            return [_File(None, path)]
        if not path.exists():
            raise InputError(f"{path}: no such file")
        if not path.is_dir():
            return [self._described(path)]
        found = []
        for member in sorted(filter(Path.is_file, path.rglob("*")), key=os.fspath):
            try:
                found.append(self._described(member))
            except NotACapture as error:
                self.warnings.append(f"{error}; left out")
        if not found:
            raise InputError(f"{path}: this folder holds no pcap or pcapng file")
        return found

    def _described(self, path: Path) -> _File:
        batch, size = self.batch[0], path.stat().st_size
        with closing(read_file(path, self.batch, _PEEK_SIZE, [])) as steps:
            for _ in steps:
                if batch["count"]:
                    return _File(
                        int(batch["frames"][0]["ts"]), path, size, int(batch["frames"][0]["link_type"])
                    )
        return _File(NO_TIME, path, size)

    def _soon_overlaps(self, previous: _File, file: _File) -> bool:
        batch = self.batch[0]
        with closing(read_file(previous.path, self.batch, self._read_size, [])) as steps:
            for position in steps:
                if batch["count"] and file.begins_another_capture(batch["frames"][batch["count"] - 1]["ts"]):
                    return True
                if position > min(previous.size * _SHARE_SEARCHED, _MOST_SEARCHED):
                    break
        return False
