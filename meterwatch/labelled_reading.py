"""Reads labelled captures for the commands that learn from them or score on them, and shows the progress."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from feature_extractor.errors import InputError
from meterwatch.progress import BYTES, progress
from meterwatch.reading import load_packet_path
from models.bundle import Bundle
from models.labelled_captures.manifest import LabelledCapture, read_manifest
from models.labelled_captures.samples import OnProgress, samples_of, without_networks
from models.live import LIVE
from models.samples import Samples
from models.schema import Schema
from models.training.settings import TrainingSettings


@contextmanager
def in_turn(
    purpose: str, captures: Sequence[LabelledCapture]
) -> Iterator[Iterator[tuple[LabelledCapture, OnProgress]]]:
    """Each capture, with the function that its reader tells how far it has come."""
    load_packet_path()
    sizes = [capture.path.stat().st_size for capture in captures]

    def turns() -> Iterator[tuple[LabelledCapture, OnProgress]]:
        def note(bytes_read: int) -> None:
            task.reach(bytes_before + bytes_read)

        bytes_before = 0
        for capture, size in zip(captures, sizes, strict=True):
            yield capture, note
            bytes_before += size

    with progress(purpose, sum(sizes), BYTES) as task:
        yield turns()


def _samples_by_capture(
    manifest: Path, excluded_networks: Collection[str], schema: Schema
) -> list[tuple[LabelledCapture, Samples]]:
    with in_turn("Reading", without_networks(read_manifest(manifest), excluded_networks)) as turns:
        read = [(capture, samples_of(capture, schema, on_progress=note)) for capture, note in turns]
    if not any(len(samples) for _, samples in read):
        raise InputError(f"{manifest}: the labels match no connection in the captures")
    return read


def capture_samples(manifest: Path, excluded_networks: Collection[str] = ()) -> Samples:
    return Samples.concatenate([rows for _, rows in _samples_by_capture(manifest, excluded_networks, LIVE)])


def with_lessons(
    bundle: Bundle,
    manifest: Path,
    settings: TrainingSettings,
    excluded_networks: Collection[str] = (),
    seed: int = 0,
) -> tuple[Bundle, Samples]:
    """Says what it learns from each capture. Returns their rows too."""
    captures = _samples_by_capture(manifest, excluded_networks, bundle.schema)
    with progress("Learning", unit="lesson") as task:
        from federation.learning.from_captures import Course

        course = Course(bundle, captures, settings, seed)
        for line in course.run():
            task.advance()
            print(line, file=sys.stderr)
    return course.bundle, course.rows
