"""Reads one capture file or pipe into a batch of frames, and says what is wrong with it."""

import fcntl
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from feature_extractor.capture.frames import MAX_FRAME
from feature_extractor.capture.stoppable import open_stoppable
from feature_extractor.capture.walker import MAX_INTERFACES, Format, Walk, Walker, walk
from feature_extractor.compiled.layout import allocate
from feature_extractor.errors import InputError

STDIN = "-"
_GZIP_MAGIC = b"\x1f\x8b"
_CACHE_LINE = 64  # the kernel copies a fifth faster to the start of one
_PIPE_SIZE = 1 << 20  # the most that Linux allows by default
_NEED_MORE, _BATCH_FULL = Walk.NEED_MORE.value, Walk.BATCH_FULL.value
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


def name_of(path: Path) -> str:
    return "standard input" if str(path) == STDIN else str(path)


def _what_it_is(opening: bytes, problem: str) -> str:
    if not opening:
        return problem or "is empty"
    known = (words for magic, words in _OTHER_FORMATS.items() if opening.startswith(magic))
    return next(known, "not a pcap or pcapng file")


class _Unzipped:
    """Gives all that comes before any damage, and says that there was some."""

    def __init__(self, raw: io.BufferedReader) -> None:
        self._stream, self._may_wait = gzip.GzipFile(fileobj=raw), not raw.seekable()
        self.problem = ""

    def readinto1(self, room: memoryview) -> int:
        """gzip gives a few kilobytes at a time, and each batch has a fixed cost."""
        filled = 0
        try:
            while not self.problem and (added := self._stream.readinto1(room[filled:])):
                filled += added
                if filled == len(room) or self._may_wait:
                    break
        except (EOFError, gzip.BadGzipFile, zlib.error):
            self.problem = "has a damaged or cut-off gzip stream"
        return filled


def _open(path: Path, goes_on: Callable[[], bool] | None) -> io.BufferedReader:
    is_stdin = str(path) == STDIN
    file = sys.stdin.fileno() if is_stdin else path
    raw = open_stoppable(file, goes_on) if goes_on else open(file, "rb", closefd=not is_stdin)  # noqa: SIM115
    if sys.platform == "linux" and not raw.seekable():
        with suppress(OSError):  # lets the writer work on while we do
            fcntl.fcntl(raw, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
    return raw


def read_file(
    path: Path,
    batch: NDArray[Any],
    read_size: int,
    warnings: list[str],
    goes_on: Callable[[], bool] | None = None,
) -> Generator[int, None, None]:
    """Fill the batch again and again, yielding the number of bytes read each time."""
    state = allocate(Walker)
    walker, step = state[0], walk.bind(state, batch)
    data, address = batch["data"][0].data, batch["data"].ctypes.data
    with _open(path, goes_on) as raw:
        unzipped = _Unzipped(raw) if raw.peek(2).startswith(_GZIP_MAGIC) else None
        outcome, position, start, end = _NEED_MORE, 0, 0, 0
        while outcome in (_NEED_MORE, _BATCH_FULL):
            if outcome == _NEED_MORE:
                at = int(walker["at"])
                kept, to_skip = max(end - at, 0), max(at - end, 0)
                start = -(address + kept) % _CACHE_LINE
                data[start : start + kept] = data[at:end]
                added = (unzipped or raw).readinto1(data[start + kept : start + kept + read_size])
                end = start + kept + added
                if not added:
                    break
                walker["at"], walker["end"] = start + to_skip, end
                position = raw.tell() if unzipped and raw.seekable() else position + added
            outcome = step()
            yield position
    problem = (unzipped and unzipped.problem) or ""
    if walker["format"] == Format.UNKNOWN:
        raise NotACapture(f"{name_of(path)}: {_what_it_is(bytes(data[start:end][:8]), problem)}")
    if outcome != _NEED_MORE:
        problem = _DAMAGE[Walk(outcome)]
    elif (kept or to_skip) and not problem:
        problem = "is cut off in its last record"
    if problem:
        warnings.append(f"{name_of(path)} {problem}; the packets before that were read")
