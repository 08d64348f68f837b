"""Runs a candidate model on the same records as the current one, with no effect on any verdict."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.grouping import fingerprints
from feature_extractor.columns import COLUMNS
from feature_extractor.compiled.layout import allocate
from feature_extractor.records.batch import COLUMN_INDEX, RecordBatch
from feature_extractor.records.snapshot import Connection
from federation.learning.labelled_rows import Labelled
from federation.learning.normal_rounds import regression
from federation.protocol.rounds import Finding, Report
from models.inference import Classifier, traffic_of
from models.normal.exchanges import Exchanges
from models.normal.model import NormalModel
from models.normal.shares import service_buckets
from models.parts import Part
from models.schema import Floats

_REMEMBERED_ROWS = 4096
_ROWS_PER_BATCH = 256  # so that a flood neither doubles our work nor drowns out the ordinary traffic


class Tally:
    """Counts each new lesson on its own, so that a bad one does not hold up the others."""

    def __init__(self, current: Classifier, candidate: Classifier, attackers: list[int]) -> None:
        """`attackers` have been labelled so: flagging more of what they send is the lesson, and no harm."""
        self._current, self._candidate, self._attackers = current, candidate, attackers
        base = current.bundle
        self.with_part = {
            name: Classifier(replace(base, parts={**base.parts, name: part}), candidate.gateway)
            for name, part in candidate.bundle.parts.items()
            if part.kind == "lesson" and part is not base.parts.get(name)
        }
        self._columns = [COLUMN_INDEX[name] for name in base.schema.names]
        self._totals = {"records": 0, "flagged_by_current": 0, "flagged_by_candidate": 0}
        self._flagged, self._hidden = dict.fromkeys(self.with_part, 0), dict.fromkeys(self.with_part, 0)

    def add(self, features: Floats, connections: NDArray[Any]) -> None:
        traffic = traffic_of(features.take(self._columns, axis=1), connections)
        by_attacker = np.isin(fingerprints(connections["src"]), self._attackers)
        before, after = (model.judge_traffic(traffic).flagged for model in (self._current, self._candidate))
        for total, rows in zip(
            self._totals, (~by_attacker, before & ~by_attacker, after & ~by_attacker), strict=True
        ):
            self._totals[total] += int(rows.sum())
        for name, model in self.with_part.items():
            after = model.judge_traffic(traffic).flagged
            self._flagged[name] += int((after & ~before & ~by_attacker).sum())
            self._hidden[name] += int((before & ~after & by_attacker).sum())

    def completed(self, report: Report) -> Report:
        findings = report.findings | {
            name: finding.model_copy(
                update={"flagged": self._flagged[name], "hidden": finding.hidden + self._hidden[name]}
            )
            for name, finding in report.findings.items()
            if name in self.with_part
        }
        return report.model_copy(update={"findings": findings, **self._totals})


def findings_on_labels(
    current: Classifier, with_part: Mapping[str, Classifier], labelled: Mapping[str, Labelled]
) -> dict[str, Finding]:
    """Whether each part has learned its own label, and still finds the attacks of the others."""
    if not with_part:
        return {}
    attacks = [
        (rows, rows.flagged_by(current)) for rows in labelled.values() if rows.traffic_class != "normal"
    ]
    findings = {}
    for name, model in with_part.items():
        hidden = sum(int((before & ~rows.flagged_by(model)).sum()) for rows, before in attacks)
        records, learned = labelled[name].measure(model) if name in labelled else (0, 0)
        findings[name] = Finding(hidden=hidden, records=records, learned=learned)
    return findings


def finding_on_normal(current: Part | None, candidate: Part, exchanges: Exchanges) -> Finding:
    before, after = (NormalModel.from_part(part) for part in (current, candidate))
    unusual = after.unusual(exchanges) if after else np.zeros(len(exchanges), bool)
    if before:
        unusual &= ~before.unusual(exchanges)
    sorts = service_buckets(exchanges)  # a thousand meters that are read alike make one incident
    problem = regression(current, candidate) or ""
    return Finding(records=len(np.unique(sorts)), flagged=len(np.unique(sorts[unusual])), problem=problem)


class Shadow:
    """It keeps recent records, so that a trial on a quiet link has some."""

    def __init__(self) -> None:
        self.tally: Tally | None = None
        self._features = np.zeros((_REMEMBERED_ROWS, len(COLUMNS)), np.float32)
        self._connections = allocate(Connection, _REMEMBERED_ROWS)
        self._seen = 0

    def observe(self, batch: RecordBatch) -> None:
        some = slice(None, None, len(batch) // _ROWS_PER_BATCH + 1)
        features, connections = batch.features[some], batch.connections[some]
        places = (self._seen + np.arange(len(features))) % _REMEMBERED_ROWS
        self._features[places], self._connections[places] = features, connections
        self._seen += len(features)
        if self.tally:
            self.tally.add(features, connections)

    def start_trial(self, current: Classifier, candidate: Classifier, attackers: list[int]) -> Tally:
        self.tally = Tally(current, candidate, attackers)
        self.tally.add(self._features[: self._seen], self._connections[: self._seen])
        return self.tally
