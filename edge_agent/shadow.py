"""Runs a candidate model on the same records as the current one, with no effect on any verdict."""

from dataclasses import dataclass

import numpy as np

from feature_extractor.columns import COLUMNS
from feature_extractor.records import COLUMN_INDEX
from models.inference import Classifier
from models.schema import NORMAL, Floats

_REMEMBERED_ROWS = 4096
_ROWS_PER_BATCH = 256  # so that a flood neither doubles our work nor drowns out the ordinary traffic


@dataclass
class Tally:
    current: Classifier
    candidate: Classifier
    records: int = 0
    flagged_by_current: int = 0
    flagged_by_candidate: int = 0

    def add(self, features: Floats) -> None:
        self.records += len(features)
        self.flagged_by_current += _flagged(self.current, features)
        self.flagged_by_candidate += _flagged(self.candidate, features)


def _flagged(classifier: Classifier, features: Floats) -> int:
    columns = [COLUMN_INDEX[name] for name in classifier.bundle.schema.names]
    return int(np.count_nonzero(classifier.probabilities(features.take(columns, axis=1))[:, NORMAL] < 0.5))


class Shadow:
    """It keeps recent records, so that a trial on a quiet link has some."""

    def __init__(self) -> None:
        self.tally: Tally | None = None
        self._recent = np.zeros((_REMEMBERED_ROWS, len(COLUMNS)), np.float32)
        self._seen = 0

    def observe(self, features: Floats) -> None:
        rows = features[:: len(features) // _ROWS_PER_BATCH + 1]
        self._recent[(self._seen + np.arange(len(rows))) % _REMEMBERED_ROWS] = rows
        self._seen += len(rows)
        if self.tally:
            self.tally.add(rows)

    def start_trial(self, current: Classifier, candidate: Classifier) -> Tally:
        self.tally = Tally(current, candidate)
        self.tally.add(self._recent[: self._seen])
        return self.tally
