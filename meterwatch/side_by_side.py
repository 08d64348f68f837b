"""Turns unrelated captures into text on several cores, and gives it in the order that one core would.

Helper threads start on later captures, and keep their text in temporary files. When the main thread gets
to one, it copies that text and carries on from where the helper was.
"""

import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.capture.stoppable import Stopped
from feature_extractor.records.batch import RecordBatch
from feature_extractor.sensor import Sensor, Totals
from meterwatch.cores import spare_memory

Text = bytes | memoryview  # whole lines, valid until the next are asked for
Writer = Callable[[Iterable[RecordBatch]], Iterator[Text]]


class _Part:
    """Files that share no connection or window with those before them, and a sensor of their own."""

    def __init__(self, source: CaptureFiles, sensor: Sensor, write: Writer) -> None:
        self.source, self.sensor, self._texts = source, sensor, write(sensor.read(source))
        self.helper: Future[None] | None = None
        self._is_wanted = False
        self._file: IO[bytes] | None = None
        self._sizes: list[int] = []  # of the texts in the file
        self._unsaved: Text = b""

    def work_ahead(self, room: int) -> None:
        """Without room, it just stops early: the main thread does the rest."""
        while not self._is_wanted and (text := next(self._texts, None)) is not None:
            if len(text) > room or not self._save(text):
                self._unsaved = text
                return
            room -= len(text)

    def _save(self, text: Text) -> bool:
        with suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            if self._file.write(text) == len(text):
                self._sizes.append(len(text))
                return True
        return False

    def take_over(self) -> Iterator[Text]:
        self._is_wanted = True
        if self.helper:
            self.helper.result()
        if self._file:
            with self._file:
                self._file.seek(0)
                yield from map(self._file.read, self._sizes)
        yield self._unsaved
        yield from self._texts

    def abandon(self) -> None:
        self._is_wanted, self.source.on_progress = True, _stop
        if self.helper:
            self.helper.exception()  # waits
        if self._file:
            self._file.close()


def _stop(_bytes_read: int) -> None:
    raise Stopped


def _room_for_text() -> int:
    """Temporary files may well be in memory."""
    try:
        return min(spare_memory(), shutil.disk_usage(tempfile.gettempdir()).free // 4)
    except OSError:
        return 0


class SideBySide:
    def __init__(self, source: CaptureFiles, starts: Sequence[int], new_sensor: Callable[[], Sensor]) -> None:
        """`starts` are the files that seem to begin another capture. A wrong one only wastes work."""
        self._source, self._starts, self._new_sensor = source, starts, new_sensor
        self._bytes_read = dict.fromkeys([0, *starts], 0)
        self.totals: list[Totals] = []

    def texts(self, write: Writer, helpers: int) -> Generator[Text, None, None]:
        room, at = _room_for_text() // helpers, 0
        parts = {0: self._part(0, write)}
        with ThreadPoolExecutor(helpers + 1) as threads:  # one more, which is about to be taken over from
            try:
                while at < self._source.count:
                    for passed in [start for start in parts if start < at]:
                        parts.pop(passed).abandon()
                    parts[at] = parts.get(at) or self._part(at, write)
                    for start in [start for start in self._starts if start > at][:helpers]:
                        if start not in parts:
                            parts[start] = self._part(start, write)
                            parts[start].helper = threads.submit(parts[start].work_ahead, room)
                    yield from filter(None, parts[at].take_over())
                    at = self._finish(parts.pop(at))
            finally:
                for part in parts.values():
                    part.abandon()

    def _part(self, start: int, write: Writer) -> _Part:
        def note(bytes_read: int) -> None:
            self._bytes_read[start] = bytes_read
            self._source.on_progress(sum(self._bytes_read.values()))

        source = self._source.part(start, set(self._starts))
        source.on_progress = note
        return _Part(source, self._new_sensor(), write)

    def _finish(self, part: _Part) -> int:
        """The number of the file to go on with."""
        self.totals.append(part.sensor.totals())
        self._source.warnings += part.source.warnings
        return part.source.next_file
