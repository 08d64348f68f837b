"""Capture files to one record for each connection: what `meterwatch extract` does, for Python."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING
from warnings import warn

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.records.batch import RecordBatch
from feature_extractor.sensor import Sensor

if TYPE_CHECKING:
    import pandas


def read_batches(*captures: str | os.PathLike[str]) -> Iterator[RecordBatch]:
    """Batches of final records, in fixed memory. A damaged file gives what it holds, and a warning."""
    source = CaptureFiles(captures)
    yield from Sensor(final_only=True).read(source)
    for warning in source.warnings:
        warn(warning, stacklevel=2)


def read_frame(*captures: str | os.PathLike[str]) -> "pandas.DataFrame":
    """All final records, in the order of their first packets."""
    from feature_extractor.records.data_frame import frame_by_time

    return frame_by_time(read_batches(*captures))
