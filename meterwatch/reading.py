"""Reading captures at the command line: progress while it lasts, then warnings and totals."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feature_extractor.capture.files import STDIN, CaptureFiles
from feature_extractor.compiled.jit import ensure_compiled
from feature_extractor.records.batch import RecordBatch
from feature_extractor.sensor import Sensor
from feature_extractor.system.memory_tuning import reuse_freed_memory
from meterwatch.progress import BYTES, progress


def load_packet_path() -> None:
    """It takes a minute the first time, and no time after that."""
    with progress("Compiling"):
        ensure_compiled()


class Reading:
    def __init__(self, captures: list[Path], sensor: Sensor, capture_filter: str = "") -> None:
        load_packet_path()
        self._source, self._sensor = CaptureFiles(captures, bpf=capture_filter), sensor
        reuse_freed_memory()

    def __iter__(self) -> Iterator[RecordBatch]:
        with self.frames("Reading") as source:
            yield from self._sensor.read(source)

    @contextmanager
    def frames(self, purpose: str) -> Iterator[CaptureFiles]:
        """One pass over the captures, which shows its progress under this name."""
        with progress(purpose, self._source.size, BYTES) as task:
            self._source.on_progress = task.reach
            yield self._source

    @property
    def warnings(self) -> list[str]:
        """Each once, however many passes have met it."""
        return list(dict.fromkeys(self._source.warnings))

    def summarise(self) -> None:
        for warning in self.warnings:
            print(f"meterwatch: warning: {warning}", file=sys.stderr)
        print(self._sensor.totals(), file=sys.stderr)


@contextmanager
def readable_twice(captures: list[Path], scratch: Path) -> Iterator[list[Path]]:
    """The same captures, with each pipe copied to a temporary file in `scratch`."""
    from shutil import copyfileobj
    from tempfile import TemporaryDirectory

    def copy_of(pipe: Path, destination: Path) -> Path:
        with (
            sys.stdin.buffer if str(pipe) == STDIN else pipe.open("rb") as source,
            destination.open("wb") as copy,
        ):
            copyfileobj(source, copy)
        return destination

    with TemporaryDirectory(dir=scratch) as folder:
        yield [
            copy_of(path, Path(folder, f"pipe-{number}")) if str(path) == STDIN or path.is_fifo() else path
            for number, path in enumerate(captures, 1)
        ]
