"""Runs a candidate model on the same records as the current one, with no effect on any verdict."""

from dataclasses import dataclass

import numpy as np

from models.inference import Classifier
from models.schema import NORMAL, Floats

_REMEMBERED_ROWS = 4096
_ROWS_PER_BATCH = 256  # so that a flood neither doubles our work nor drowns out the ordinary traffic


@dataclass
class Tally:
    candidate: Classifier
    records: int = 0
    flagged_by_current: int = 0
    flagged_by_candidate: int = 0

    def add(self, features: Floats, current: Floats) -> None:
        self.records += len(features)
        self.flagged_by_current += _flagged(current)
        self.flagged_by_candidate += _flagged(self.candidate.probabilities(features))


def _flagged(probabilities: Floats) -> int:
    return int(np.count_nonzero(probabilities[:, NORMAL] < 0.5))


class Shadowed(Classifier):
    """Stands in for a classifier. It keeps recent records, so that a trial on a quiet link has some."""

    def __init__(self, current: Classifier, before: "Shadowed | None" = None) -> None:
        self.bundle = current.bundle
        self.tally: Tally | None = None
        self._current = current
        self._recent: Floats = np.zeros((_REMEMBERED_ROWS, len(self.bundle.schema.columns)), np.float32)
        self._seen: int = 0
        if before and before.bundle.schema == self.bundle.schema:
            self._recent, self._seen = before._recent, before._seen

    def probabilities(self, features: Floats) -> Floats:
        result = self._current.probabilities(features)
        some = slice(None, None, len(features) // _ROWS_PER_BATCH + 1)
        rows = features[some]
        self._recent[(self._seen + np.arange(len(rows))) % _REMEMBERED_ROWS] = rows
        self._seen += len(rows)
        if self.tally:
            self.tally.add(rows, result[some])
        return result

    def start_trial(self, candidate: Classifier) -> Tally:
        recent = self._recent[: self._seen]
        self.tally = Tally(candidate)
        self.tally.add(recent, self._current.probabilities(recent))
        return self.tally
