"""Keys for the rows of a batch, and the rows that share one."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.records.addresses import Words

Rows = NDArray[np.intp]
_ODD_MULTIPLIER = np.int64(-0x61C8864680B583EB)


def fingerprints(addresses: NDArray[Any], extra: Any = 0) -> NDArray[np.int64]:
    """One well-mixed word for each address and `extra`. It is the same in every run, so it can be stored."""
    return mixed(addresses["high"] * _ODD_MULTIPLIER ^ addresses["low"], extra)


def mixed(word: NDArray[np.int64], extra: Any) -> NDArray[np.int64]:
    word = (word ^ word >> 32) * _ODD_MULTIPLIER + extra
    return (word ^ word >> 29) * _ODD_MULTIPLIER


def grouped(keys: NDArray[Any]) -> Iterator[Rows]:
    """The positions of each distinct key, in their order."""
    if len(keys) and (keys == keys[0]).all():
        yield np.arange(len(keys))
    elif len(keys):
        order = keys.argsort(kind="stable")
        in_order = keys[order]
        starts = np.flatnonzero(in_order[1:] != in_order[:-1]) + 1
        for start, end in pairwise([0, *starts.tolist(), len(keys)]):
            yield order[start:end]


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """As `np.unique`, which is several times slower, and imports all of `numpy.ma`."""
    in_order = np.sort(values)
    is_first = np.ones(len(in_order), bool)
    is_first[1:] = in_order[1:] != in_order[:-1]
    return in_order[is_first]


def is_among(values: NDArray[Any], few: Iterable[int]) -> NDArray[np.bool_]:
    """As `np.isin`, without its set-up."""
    values, found = np.ascontiguousarray(values), np.zeros(len(values), bool)
    for wanted in few:
        found |= values == int(wanted)
    return found


def taken(rows: NDArray[Any], places: Rows) -> NDArray[Any]:
    """A view where the places follow each other, as those of a flood do."""
    first, count = places[0], len(places)
    if places[-1] - first == count - 1 and (places[1:] > places[:-1]).all():
        return rows[first : first + count]
    return rows.take(places, axis=0)


def where(rows: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[Any]:
    """Whole records at a time: `rows[mask]` copies them field by field."""
    count = np.count_nonzero(mask)
    return rows.compress(mask) if 0 < count < len(rows) else rows[:count]


def joined(*parts: NDArray[Any]) -> NDArray[Any]:
    """As bytes: numpy takes ten times as long to match up the fields of two records."""
    as_bytes = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
    return np.concatenate(as_bytes).view(parts[0].dtype)


def words(address: Any) -> Words:
    return int(address["high"]), int(address["low"])


def sample_by_weight(weights: NDArray[np.float64], count: int) -> Rows:
    """`count` positions, evenly spaced along the running total of the weights. Heavy ones repeat."""
    totals = weights.cumsum()
    return totals.searchsorted((np.arange(count) + 0.5) * totals[-1] / count)
