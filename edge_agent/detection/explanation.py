"""Which features made the model flag a record."""

import numpy as np

from models.inference import Classifier
from models.schema import NORMAL, Floats

_FEATURES_SHOWN = 5


def _suspicion(classifier: Classifier, rows: Floats) -> Floats:
    return -np.log(np.maximum(classifier.probabilities(rows)[:, NORMAL], np.finfo(np.float32).tiny))


def driving_features(classifier: Classifier, row: Floats) -> dict[str, float]:
    """Those without which the record would look most normal, with their values."""
    without_each = np.where(np.eye(len(row), dtype=bool), np.float32(0), row)
    effects = _suspicion(classifier, row[None]) - _suspicion(classifier, without_each)
    names = classifier.bundle.schema.names
    strongest = np.argsort(-effects, kind="stable")[:_FEATURES_SHOWN]
    return {names[column]: float(f"{row[column]:.3g}") for column in strongest if effects[column] > 0}
