"""Which features made the model flag a record."""

from collections.abc import Callable, Sequence

import numpy as np

from models.schema import Floats

_FEATURES_SHOWN = 5

Innocence = Callable[[Floats], Floats]  # the probability that each row is normal


def _suspicion(innocence: Innocence, rows: Floats) -> Floats:
    return -np.log(np.maximum(innocence(rows), np.finfo(np.float32).tiny))


def driving_features(innocence: Innocence, names: Sequence[str], row: Floats) -> dict[str, float]:
    """Those without which the record would look most normal, with their values."""
    without_each = np.where(np.eye(len(row), dtype=bool), np.float32(0), row)
    suspicions = _suspicion(innocence, np.vstack([row, without_each]))
    effects = (suspicions[0] - suspicions[1:]) * (row != 0)
    strongest = np.argsort(-effects, kind="stable")[:_FEATURES_SHOWN]
    return {names[column]: float(f"{row[column]:.3g}") for column in strongest if effects[column] > 0}
