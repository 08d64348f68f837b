"""Labelled captures as samples, taken from the detector's own stream of snapshots."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np

from feature_extractor.capture.files import CaptureFiles
from feature_extractor.errors import InputError
from feature_extractor.flows.flow import Ending
from feature_extractor.records.batch import RecordBatch
from feature_extractor.sensor import Sensor
from models.labelled_captures.ground_truth import Truth
from models.labelled_captures.manifest import UNKNOWN, LabelledCapture
from models.live import LIVE
from models.samples import Samples
from models.schema import Schema
from models.services import services_of

ROWS_PER_CLASS = 2000  # from one capture, or a flood would outweigh everything else
OnProgress = Callable[[int], object]  # is told how many bytes of a capture have been read


def batches_of(
    capture: LabelledCapture, schema: Schema, on_progress: OnProgress | None
) -> Iterator[RecordBatch]:
    source, sensor = CaptureFiles([capture.path]), Sensor()
    source.on_progress = on_progress or source.on_progress
    sensor.limit_to(schema.names)
    return sensor.read(source)


def samples_of(
    capture: LabelledCapture,
    schema: Schema = LIVE,
    rows_per_class: int = ROWS_PER_CLASS,
    on_progress: OnProgress | None = None,
) -> Samples:
    """An even draw from the whole capture, in fixed memory. Flows cut short by a full table are left out."""
    random, truth = np.random.default_rng(zlib.crc32(capture.path.name.encode())), Truth(capture)
    kept, lots = Samples.empty(schema), np.empty(0)  # the rows with the lowest lots win
    lot_to_beat = np.ones(len(schema.classes))
    for batch in batches_of(capture, schema, on_progress):
        classes, _ = truth.of(batch)
        usable = np.flatnonzero((classes != UNKNOWN) & (batch.connections["ending"] != Ending.EVICTED))
        new_lots = random.random(len(usable))
        may_win = new_lots < lot_to_beat[classes[usable]]
        records = batch[usable[may_win]]
        services = services_of(records.connections)
        rows = Samples(schema, records.select(schema.names), classes[usable[may_win]], services=services)
        kept = Samples.concatenate([kept, rows])
        lots = np.append(lots, new_lots[may_win])
        order = np.lexsort((lots, kept.labels))
        place_in_class = np.arange(len(order)) - np.searchsorted(kept.labels[order], kept.labels[order])
        winners = np.sort(order[place_in_class < rows_per_class])
        last_winners = order[place_in_class == rows_per_class - 1]
        lot_to_beat[kept.labels[last_winners]] = lots[last_winners]
        kept, lots = kept[winners], lots[winners]
    return kept


def without_networks(captures: Iterable[LabelledCapture], networks: Collection[str]) -> list[LabelledCapture]:
    captures = list(captures)
    if unknown := set(networks) - {capture.network for capture in captures}:
        raise InputError(f"no capture is in a folder named {', '.join(sorted(unknown))}")
    return [capture for capture in captures if capture.network not in networks]
