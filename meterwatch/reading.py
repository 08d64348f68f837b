"""Reading captures at the command line: on as many cores as pay, with progress, then warnings and totals."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.capture.one_file import STDIN
from feature_extractor.capture.stoppable import Stopped
from feature_extractor.compiled.jit import ensure_compiled
from feature_extractor.decode.packet import Skip
from feature_extractor.protocols.operation import AppProtocol
from feature_extractor.records.batch import RecordBatch
from feature_extractor.sensor import Sensor, Totals
from feature_extractor.system.memory_tuning import reuse_freed_memory
from meterwatch.cores import affordable_workers, one_ahead
from meterwatch.progress import BYTES, progress

if TYPE_CHECKING:
    from meterwatch.side_by_side import Text, Writer

_LEAST_BYTES = 100_000_000  # of captures: at 70 MB, a second core took a sixth more CPU and saved no time
_LEAST_BYTES_EACH = 16_000_000  # for a sensor of their own, whose tables take time to touch
_MEMORY_OF_A_WORKER = 80_000_000  # a sensor with full tables, and its batches


def load_packet_path() -> None:
    """It takes a minute the first time, and no time after that."""
    with progress("Compiling"):
        ensure_compiled()


class Reading:
    """Read it in a `with` block, which shows the progress and ends any helper threads."""

    def __init__(
        self,
        captures: list[Path],
        new_sensor: Callable[[], Sensor],
        capture_filter: str = "",
        workers: int | None = None,
    ) -> None:
        load_packet_path()
        with progress("Looking at the captures"):
            self._source = CaptureFiles(captures, bpf=capture_filter)
        self._new_sensor, self._workers = new_sensor, self._workers_to_use(workers)
        self._totals: list[Totals] = []
        self._stack, self._is_over = ExitStack(), False
        reuse_freed_memory()

    def _workers_to_use(self, asked: int | None) -> int:
        source = self._source
        if source.has_pipe:  # a thread that waits on one could not be stopped
            return 1
        if asked:
            return asked
        pays = source.count > 1 and source.size >= _LEAST_BYTES
        return affordable_workers(_MEMORY_OF_A_WORKER) if pays else 1

    def __enter__(self) -> Self:
        self._task = self._stack.enter_context(progress("Reading", self._source.size, BYTES))
        self._source.on_progress = self._note_progress
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._stack.close()

    def _note_progress(self, bytes_read: int) -> None:
        if self._is_over:
            raise Stopped
        self._task.reach(bytes_read)

    def batches(self) -> Iterator[RecordBatch]:
        """Of one sensor, for a reader that learns from each capture. The sensor may have a core to itself."""
        sensor = self._new_sensor()
        batches = sensor.read(self._source)
        yield from self._stack.enter_context(closing(one_ahead(batches))) if self._workers > 1 else batches
        self._totals = [sensor.totals()]

    def texts(self, write: "Writer") -> Iterator["Text"]:
        """What `write` makes of the batches. It must carry nothing over from one capture to the next."""
        starts = self._source.likely_capture_starts(_LEAST_BYTES_EACH) if self._workers > 1 else []
        if not starts:
            yield from write(self.batches())
            return
        from meterwatch.side_by_side import SideBySide

        parts = SideBySide(self._source, starts, self._new_sensor)
        yield from self._stack.enter_context(closing(parts.texts(write, self._workers - 1)))
        self._totals = parts.totals

    def frames_again(self, purpose: str) -> CaptureFiles:
        """For a second pass, which shows its progress under this name."""
        self._task.label, self._task.done = purpose, 0
        return self._source

    @property
    def warnings(self) -> list[str]:
        """Each once, however many passes have met it."""
        return list(dict.fromkeys(self._source.warnings))

    @property
    def totals(self) -> Totals:
        names = [field.name for field in fields(Totals)]
        return Totals(*(_summed([getattr(part, name) for part in self._totals]) for name in names))

    def summarise(self) -> None:
        for warning in self.warnings:
            print(f"meterwatch: warning: {warning}", file=sys.stderr)
        print(self.totals, file=sys.stderr)


def _summed(counts: list[Any]) -> Any:
    """Numbers, or numbers by reason or protocol. Those keep the order in which one sensor lists them."""
    if not isinstance(counts[0], dict):
        return sum(counts)
    total: Counter[str] = sum(map(Counter, counts), Counter())
    order = [*Skip.__members__, *AppProtocol.__members__]
    return {
        name: total[name] for name in sorted(total, key=lambda n: order.index(n.upper().replace(" ", "_")))
    }


@contextmanager
def readable_twice(captures: list[Path], scratch: Path) -> Iterator[list[Path]]:
    """The same captures, with each pipe copied to a temporary file in `scratch`."""
    from tempfile import TemporaryDirectory

    def copy_of(pipe: Path, destination: Path) -> Path:
        with (
            sys.stdin.buffer if str(pipe) == STDIN else pipe.open("rb") as source,
            destination.open("wb") as copy,
            progress("Receiving", unit=BYTES) as task,
        ):
            while part := source.read(1 << 20):
                task.advance(copy.write(part))
        return destination

    with TemporaryDirectory(dir=scratch) as folder:
        yield [
            copy_of(path, Path(folder, f"pipe-{number}")) if str(path) == STDIN or path.is_fifo() else path
            for number, path in enumerate(captures, 1)
        ]
