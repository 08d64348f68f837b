"""Capture files, folders and standard input as one stream of frames."""

import gzip
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from feature_extractor.capture.file_filter import FileFilter
from feature_extractor.capture.frames import MAX_FRAME, NO_TIME, FrameBatch
from feature_extractor.capture.stoppable import Stopped, open_stoppable
from feature_extractor.capture.walker import MAX_INTERFACES, Format, Walk, Walker, walk
from feature_extractor.compiled.layout import SECOND, allocate
from feature_extractor.decode.wiring import LINK_TYPES
from feature_extractor.errors import InputError

STDIN = "-"
_GZIP_MAGIC = b"\x1f\x8b"
_READ_SIZE = 1 << 19  # still in the processor's cache when it is decoded
_PEEK_SIZE = 1 << 13
_DAMAGE = {
    Walk.NOT_A_CAPTURE: "has a damaged section header",
    Walk.BAD_LENGTH: f"has a record of impossible length (the limit is {MAX_FRAME:,} bytes)",
    Walk.BAD_INTERFACE: f"has a packet of an undeclared interface, or over {MAX_INTERFACES:,} interfaces",
}
_OTHER_FORMATS = {
    b"\x28\xb5\x2f\xfd": "is compressed with zstd: use `zstdcat FILE | meterwatch ... -`",
    b"\xfd7zXZ": "is compressed with xz: use `xzcat FILE | meterwatch ... -`",
    b"BZh": "is compressed with bzip2: use `bzcat FILE | meterwatch ... -`",
    b"\x04\x22\x4d\x18": "is compressed with LZ4: use `lz4cat FILE | meterwatch ... -`",
    b"PK\x03\x04": "is a zip archive: unpack it first",
    b"snoop": "is a snoop capture: convert it with `editcap -F pcapng`",
    b"GMBU": "is a Network Monitor capture: convert it with `editcap -F pcapng`",
}


class NotACapture(InputError):
    pass


def is_capture(path: Path) -> bool:
    try:
        CaptureFiles([path])
    except NotACapture:
        return False
    return True


def _name(path: Path) -> str:
    return "standard input" if str(path) == STDIN else str(path)


def _what_it_is(opening: bytes, problem: str) -> str:
    if not opening:
        return problem or "is empty"
    known = (words for magic, words in _OTHER_FORMATS.items() if opening.startswith(magic))
    return next(known, "not a pcap or pcapng file")


class CaptureFiles:
    """Reads files in the order of their first packets, so connections run on across rotated files.

    A file that starts before the previous one ended is another capture, and shares no state with it.
    With `bpf`, only the frames that pass that capture filter are read, as on an interface.
    """

    def __init__(
        self, paths: Iterable[str | os.PathLike[str]], read_size: int = _READ_SIZE, bpf: str = ""
    ) -> None:
        self.batch = allocate(FrameBatch)
        self._filter = FileFilter(bpf, self.batch) if bpf else None
        self.warnings: list[str] = []
        self.on_progress: Callable[[int], object] = lambda bytes_read: None
        self.goes_on: Callable[[], bool] | None = None  # a service's: False ends the stream as it stands
        self._read_size = min(read_size, MAX_FRAME)
        self._last_ts = 0
        found = [entry for path in paths for entry in self._captures_at(Path(path))]
        self._files = sorted(found) if all(start is not None for start, _ in found) else found
        self.size = sum(path.stat().st_size for start, path in found if start is not None)

    def fill(self) -> Iterator[None]:
        with suppress(Stopped):
            yield from self._read_files()
        yield from self._end_capture()

    def _read_files(self) -> Iterator[None]:
        batch, bytes_before = self.batch[0], 0
        undecodable, any_decodable = [], False
        for start, path in self._files:
            if start is not None and NO_TIME < start < self._last_ts - SECOND:
                yield from self._end_capture()
            position, link_types = 0, set[int]()
            for position in self._walk(path, self._read_size, self.warnings):
                if len(frames := batch["frames"][: batch["count"]]):
                    if link_types.isdisjoint(LINK_TYPES):
                        link_types.update(frames["link_type"].tolist())
                    self._last_ts = int(frames["ts"][-1])
                    if self._filter:
                        self._filter.apply()
                    yield
                self.on_progress(bytes_before + position)
            bytes_before += position
            if not link_types.isdisjoint(LINK_TYPES):
                any_decodable = True
            elif link_types:
                undecodable.append(f"{_name(path)}: link type {min(link_types)} is not supported")
        if undecodable and not any_decodable:
            raise InputError(f"{undecodable[0]}, so no packet could be decoded")
        self.warnings += undecodable

    def _end_capture(self) -> Iterator[None]:
        self.batch["count"] = self.batch["taken"] = self._last_ts = 0
        self.batch["ends_capture"] = True
        yield
        self.batch["ends_capture"] = False

    def _captures_at(self, path: Path) -> list[tuple[Any, Path]]:
        """Each capture with the time of its first packet, or None for a pipe, which can be read only once."""
        if str(path) == STDIN or path.is_fifo() or path.is_char_device():
            return [(None, path)]
        if not path.exists():
            raise InputError(f"{path}: no such file")
        if not path.is_dir():
            return [(self._first_time(path), path)]
        found = []
        for member in sorted(filter(Path.is_file, path.rglob("*"))):
            try:
                found.append((self._first_time(member), member))
            except NotACapture as error:
                self.warnings.append(f"{error}; left out")
        if not found:
            raise InputError(f"{path}: this folder holds no pcap or pcapng file")
        return found

    def _first_time(self, path: Path) -> int:
        with closing(self._walk(path, _PEEK_SIZE, [])) as steps:
            times = (int(self.batch["frames"][0, 0]["ts"]) for _ in steps if self.batch["count"])
            return next(times, NO_TIME)

    def _walk(self, path: Path, read_size: int, warnings: list[str]) -> Any:
        """Fill the batch again and again, yielding the position in the file each time."""
        name, piped = _name(path), str(path) == STDIN
        state = allocate(Walker)
        walker, data, step = state[0], self.batch["data"][0], walk.bind(state, self.batch)
        file = sys.stdin.fileno() if piped else path
        with (
            open_stoppable(file, self.goes_on) if self.goes_on else open(file, "rb", closefd=not piped) as raw
        ):
            stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            outcome, problem, seekable = Walk.NEED_MORE.value, "", raw.seekable()
            while outcome in (Walk.NEED_MORE, Walk.BATCH_FULL):
                if outcome == Walk.NEED_MORE:
                    at, end = int(walker["at"]), int(walker["end"])
                    kept = max(end - at, 0)
                    data[:kept] = data[at:end]
                    try:
                        added = stream.readinto1(data[kept : kept + read_size])
                    except (EOFError, gzip.BadGzipFile, zlib.error):
                        added, problem = 0, "has a damaged or cut-off gzip stream"
                    if not added:
                        problem = problem or ("is cut off in its last record" if at != end else "")
                        break
                    walker["at"], walker["end"] = max(at - end, 0), kept + added
                outcome = step()
                yield raw.tell() if seekable else 0
        if walker["format"] == Format.UNKNOWN:
            raise NotACapture(f"{name}: {_what_it_is(data[: walker['end']][:8].tobytes(), problem)}")
        if problem := problem or _DAMAGE.get(Walk(outcome), ""):
            warnings.append(f"{name} {problem}; the packets before that were read")
