"""The tables of a model of normal. Each entry is the share of sites of which something is true."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from math import prod

import numpy as np
from numpy.typing import NDArray

from models.normal.exchanges import CLASSES, KINDS, Activity, Exchanges, Party, classes_of, kinds_of
from models.schema import Floats

Shares = dict[str, Floats]
_SERVICE_BUCKETS = 1789  # a prime. With 50 usual services, one other in 36 shares a bucket with one.


class Check(IntEnum):
    """What about an exchange may be unlike the fleet, from the least telling to the most."""

    MORE = 0  # larger, or more often
    SEARCH = auto()
    LONE_METER = auto()
    REFUSALS = auto()
    SERVICE = auto()
    MUCH_MORE = auto()
    MANY_CHANGES = auto()
    SERIOUS_SERVICE = auto()
    SERIOUS_KIND = auto()


@dataclass(frozen=True, slots=True)
class Amount:
    """A table that has, in each row, the share of sites at which an amount reaches level 1, 2 and so on."""

    rows: int
    levels: int
    rows_of: Callable[[Exchanges], NDArray[np.intp]]


def _deeds_of(exchanges: Exchanges) -> NDArray[np.intp]:
    return np.ravel_multi_index((exchanges["client"], exchanges["activity"]), (len(Party), len(Activity)))


# By the field of an exchange. They end at 16 MB in one use, 1 GB in a day, and 4,096 uses.
AMOUNTS = {
    "size": Amount(prod(CLASSES), 8, classes_of),
    "rhythm": Amount(prod(CLASSES), 6, classes_of),
    "volume": Amount(prod(CLASSES), 11, classes_of),
    "refusals": Amount(len(Party) * len(Activity), 6, _deeds_of),
    "changes": Amount(len(Party) * len(Activity), 6, _deeds_of),
}
TRAFFIC_AMOUNTS = ("size", "rhythm", "volume")
SHAPES = {
    "kinds": (prod(KINDS),),
    "services": (_SERVICE_BUCKETS,),
    **{name: (amount.rows, amount.levels) for name, amount in AMOUNTS.items()},
    # Of sites whose own traffic, held back from the model, fails each check in each class.
    "fails": (len(Check), prod(CLASSES)),
    # Of sites that fail the least telling check in any class where it counts.
    "fails_more": (1,),
}


def empty_weights() -> Shares:
    return {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}


def service_buckets(exchanges: Exchanges) -> NDArray[np.int64]:
    return (exchanges["service"].astype(np.int64) * prod(KINDS) + kinds_of(exchanges)) % _SERVICE_BUCKETS
