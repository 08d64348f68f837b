"""The same traffic as it might look elsewhere: faster, larger, further away, or on another target.

One incident is one rate, one size and one latency. A model that learns just those misses it at the next site.
"""

import re

import numpy as np
from numpy.typing import NDArray

from models.samples import Samples
from models.schema import Floats, filled

# Columns that move together, and the standard deviation of their common factor's logarithm.
_RATE = {r"_(connections|packets)_10s$": 1, r"^link_rest$": -1}
_FACTORS = (
    (_RATE, 0.9),
    ({r"_(connections|auth_failures)_15m$": 1}, 0.6),
    ({r"^(sent_|reply_|turns$)|_packets_10s$": 1}, 0.4),
    ({r"^seconds$": 1}, 1.5),
)
_EACH_ON_ITS_OWN = 0.2
_TARGETS_OTHER_TRAFFIC = r"^target_(?!service)"
_ON_AN_IDLE_TARGET, _ON_A_BUSY_TARGET = 0.4, 0.15  # shares of the rows
_ROWS_PER_BLOCK = 512


def varied(
    rows: Samples,
    spread: Floats,
    background: Samples,
    random: np.random.Generator,
    haste: np.ndarray | float = 0,
) -> Samples:
    """One variation of each row, at a weight of 1.

    `spread` is 1 for the full range, and 0 for none. `haste` shifts the logarithm of the rate.
    """
    features, spread = filled(rows.features), spread[:, None]
    is_idle = random.random((len(rows), 1)) < _ON_AN_IDLE_TARGET * spread
    features = np.where(is_idle, features[:, _columns_of_an_idle_target(rows)], features)

    is_amount = np.array([column.upper > 1 and not column.vocabulary for column in rows.schema.columns])
    logarithms = is_amount * random.normal(0, _EACH_ON_ITS_OWN, features.shape)
    for powers, deviation in _FACTORS:
        logarithms += _moves(rows, powers) * random.normal(0, deviation, (len(rows), 1))
    logarithms += np.outer(haste, _moves(rows, _RATE))
    features = features * np.exp(spread * logarithms)

    joined = features + filled(background.features[random.integers(len(background), size=len(rows))])
    is_busy = random.random((len(rows), 1)) < _ON_A_BUSY_TARGET * spread
    shared = is_busy & columns_matching(rows, _TARGETS_OTHER_TRAFFIC)
    return Samples(rows.schema, np.where(shared, joined / np.where(is_amount, 1, 2), features), rows.labels)


def _moves(rows: Samples, powers: dict[str, int]) -> np.ndarray:
    return np.sum([power * columns_matching(rows, pattern) for pattern, power in powers.items()], axis=0)


def _columns_of_an_idle_target(rows: Samples) -> list[int]:
    """With no other traffic, a target's counts are those of the one service."""
    places = {name: place for place, name in enumerate(rows.schema.names)}
    return [
        places.get(re.sub(_TARGETS_OTHER_TRAFFIC, "target_service_", name), place)
        for name, place in places.items()
    ]


def columns_matching(rows: Samples, pattern: str) -> NDArray[np.bool_]:
    return np.array([bool(re.search(pattern, name)) for name in rows.schema.names])


def strays_towards(variations: Samples, originals: Samples, others: Samples) -> NDArray[np.bool_]:
    """Whether each variation has ended up nearer to one of `others` than to its original."""
    moved, home, away = (np.log1p(filled(rows.features)) for rows in (variations, originals, others))
    lengths = np.square(away).sum(axis=1)
    blocks = np.array_split(moved, len(moved) // _ROWS_PER_BLOCK + 1)
    nearest = np.concatenate([(lengths - 2 * block @ away.T).min(axis=1) for block in blocks])
    return nearest + np.square(moved).sum(axis=1) < np.square(moved - home).sum(axis=1)
