"""Turns kept records into training samples: by an operator's label, by import, or presumed normal."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.case import Case
from edge_agent.detection.grouping import Rows, fingerprints
from edge_agent.samples.imports import imported_samples
from edge_agent.samples.shelf import KEPT, Shelf, ranks
from feature_extractor.addresses import address_words
from feature_extractor.columns import COLUMNS
from feature_extractor.compiled.layout import SECOND
from feature_extractor.errors import InputError
from feature_extractor.records import RecordBatch
from federation.incident import Incident
from federation.label import Label
from models.archive import naming, pack, unpacked, write_atomically
from models.samples import Samples
from models.schema import NORMAL, TRAFFIC_CLASSES, Column, Floats, Schema

log = logging.getLogger(__name__)

QUARANTINE_SECONDS = 6 * 3600
_KIND = "sample store"
_ALL_COLUMNS = Schema("live", 1, tuple(map(Column, COLUMNS)))
_LABELLED_WEIGHT, _PRESUMED_WEIGHT = 4.0, 0.25
_ROWS_PER_LABEL = 256
_PRESUMED_PER_HOST = 128
_ROWS_PER_BATCH = 256
_SURE_NORMAL = 0.99
_MARGIN_SECONDS = 60
_MOST_SPANS = _MOST_LABELS = 1024


@dataclass(frozen=True, slots=True)
class _Span:
    """Who and when an incident was about."""

    source: int
    target: int
    start: float
    end: float


def _tag(identifier: str) -> int:
    return int.from_bytes(hashlib.sha256(identifier.encode()).digest()[:8], signed=True)


def _host(address: str) -> int:
    return int(fingerprints(np.array([address_words(address)], [("high", np.int64), ("low", np.int64)]))[0])


def _kept(batch: RecordBatch, rows: Rows) -> NDArray[Any]:
    connections, kept = batch.connections[rows], np.zeros(len(rows), KEPT)
    kept["ts"] = connections["ts"] / SECOND
    kept["source"], kept["target"] = fingerprints(connections["src"]), fingerprints(connections["dst"])
    kept["features"] = np.log1p(batch.features[rows])
    return kept


def _samples(rows: NDArray[Any], traffic_class: int, weight: float) -> Samples:
    features = np.expm1(rows["features"].astype(np.float32))
    return Samples(_ALL_COLUMNS, features, np.full(len(rows), traffic_class), np.full(len(rows), weight))


class SampleStore:
    def __init__(self, folder: Path, quarantine_seconds: float = QUARANTINE_SECONDS) -> None:
        self._folder, self._path, self._quarantine = folder, folder / "kept.samples", quarantine_seconds
        self._random = random = np.random.default_rng()
        self._shelves = {
            "recent": Shelf(8192, {"source": 512, "target": 4096}, random),
            "flagged": Shelf(2048, {"tag": _ROWS_PER_LABEL}, random),
            "labelled": Shelf(4096, {"tag": _ROWS_PER_LABEL}, random),
        }
        self._labels: dict[str, Label] = {}
        self._spans: dict[str, _Span] = {}
        self._now, self._unsaved = 0.0, False
        if self._path.exists():
            try:
                self._load()
            except InputError as error:
                log.error("%s; it is set aside, and sampling starts afresh", error)
                self._path.replace(self._path.with_suffix(".unreadable"))

    def offer(self, batch: RecordBatch, probabilities: Floats, filed: Iterable[tuple[Case, Rows]]) -> None:
        """Keep some of a batch. `filed` has the records that any detector took for evidence."""
        self._now, self._unsaved = batch.now, True
        doubtful = probabilities[:, NORMAL] < _SURE_NORMAL
        for case, rows in filed:
            doubtful[rows] = True
            kept = _kept(batch, self._some(rows))
            kept["tag"] = _tag(case.id)
            self._shelves["flagged"].add(kept)
        rows = self._some(np.arange(len(batch)))
        kept = _kept(batch, rows)
        kept["doubtful"] = doubtful[rows]
        self._shelves["recent"].add(kept)

    def _some(self, rows: Rows) -> Rows:
        return (
            rows
            if len(rows) <= _ROWS_PER_BATCH
            else self._random.choice(rows, _ROWS_PER_BATCH, replace=False)
        )

    def note(self, incidents: Iterable[Incident]) -> None:
        for incident in incidents:
            source = _host(incident.src_ip) if incident.sources == 1 else 0
            target = _host(incident.dest_ip) if incident.targets == 1 or not source else 0
            self._spans[incident.id] = _Span(source, target, incident.first_seen, incident.last_seen)
            if len(self._spans) > _MOST_SPANS:
                forgotten, recent = self._spans.pop(next(iter(self._spans))), self._shelves["recent"].rows()
                recent["doubtful"] |= self._within(recent, forgotten)

    def apply(self, label: Label) -> None:
        """Label the records still kept, replacing what this label said before. Withdrawing purges them."""
        labelled, known = self._shelves["labelled"], self._labels.pop(label.id, None)
        self._unsaved = True
        if label.withdrawn:
            labelled.keep(labelled.rows()["tag"] != _tag(label.id))
            return
        self._labels[label.id] = label
        if len(self._labels) > _MOST_LABELS:
            labelled.keep(labelled.rows()["tag"] != _tag(self._labels.pop(next(iter(self._labels))).id))
        if known:
            return
        if label.incident_id:
            flagged = self._shelves["flagged"].rows()
            rows = flagged[flagged["tag"] == _tag(label.incident_id)]
        else:
            recent = self._shelves["recent"].rows()
            rows = recent[self._within(recent, self._span_of(label), margin=0)]
        rows["tag"] = _tag(label.id)
        labelled.add(rows)

    @staticmethod
    def _span_of(label: Label) -> _Span:
        return _Span(_host(label.address), 0, label.start, label.end)

    @staticmethod
    def _within(rows: NDArray[Any], span: _Span, margin: float = _MARGIN_SECONDS) -> NDArray[np.bool_]:
        chosen = (rows["ts"] >= span.start - margin) & (rows["ts"] <= span.end + margin)
        for field, host in (("source", span.source), ("target", span.target)):
            if host:
                chosen &= rows[field] == host
        return chosen

    def _presumed_normal(self) -> NDArray[Any]:
        rows = self._shelves["recent"].rows()
        chosen = ~rows["doubtful"] & (rows["ts"] <= self._now - self._quarantine)
        harmless = {label.incident_id for label in self._labels.values() if label.traffic_class == "normal"}
        for span in (span for incident, span in self._spans.items() if incident not in harmless):
            chosen &= ~self._within(rows, span)
        for label in self._labels.values():
            if label.traffic_class != "normal" and not label.incident_id:
                # A host that attacked unnoticed may have been at it before and since.
                chosen &= rows["source"] != _host(label.address)
        rows = rows[self._random.permutation(np.flatnonzero(chosen))]
        return rows[ranks(rows["source"]) < _PRESUMED_PER_HOST]

    def training_samples(self, schema: Schema) -> Samples:
        """All that is local. The trainer adds the shipped reference set."""
        parts = [Samples.empty(schema), _samples(self._presumed_normal(), NORMAL, _PRESUMED_WEIGHT)]
        labelled = self._shelves["labelled"].rows()
        for label in self._labels.values():
            rows = labelled[labelled["tag"] == _tag(label.id)]
            parts.append(_samples(rows, TRAFFIC_CLASSES.index(label.traffic_class), _LABELLED_WEIGHT))
        return Samples.concatenate([*parts, *imported_samples(self._folder)])

    def save(self) -> None:
        if not self._unsaved:
            return
        description = {
            "columns": COLUMNS,
            "now": self._now,
            "labels": [asdict(label) for label in self._labels.values()],
            "spans": {incident: astuple(span) for incident, span in self._spans.items()},
        }
        arrays = {
            key: array
            for name, shelf in self._shelves.items()
            for key, array in shelf.to_arrays(name).items()
        }
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._path, pack(_KIND, description, arrays), 0o600)
        self._unsaved = False

    def _load(self) -> None:
        with naming(self._path), unpacked(_KIND, self._path.read_bytes()) as (description, arrays):
            for name, shelf in self._shelves.items():
                shelf.restore(name, arrays, description["columns"])
            self._now = description["now"]
            self._labels = {fields["id"]: Label(**fields) for fields in description["labels"]}
            self._spans = {incident: _Span(*span) for incident, span in description["spans"].items()}
