"""Judges exchanges by the share of the fleet's sites that have such an exchange too.

Every weight is a share between 0 and 1, and a round takes the mean with an equal say for each site. So a
third of the sites can move a weight by a third at most, in any number of rounds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from models.bundle import Bundle
from models.normal.exchanges import (
    Activity,
    Exchanges,
    Mask,
    Party,
    classes_of,
    is_change,
    is_everyday,
    is_serious,
    kinds_of,
)
from models.normal.shares import (
    AMOUNTS,
    SHAPES,
    TRAFFIC_AMOUNTS,
    Check,
    Shares,
    empty_weights,
    service_buckets,
)
from models.normal.version1 import SHAPES_1, migrated
from models.parts import Part, shaped_like, shapes_of
from models.schema import Floats

PART = "normal"
LAYOUT = 2  # of its tables
# Well above the third that may be hostile, so that they need the help of one honest site in six.
USUAL_SHARE = 0.45
# In levels above what most sites reach, chosen on the lab's sites.
_MORE, _MUCH_MORE, _MANY = 1.25, 2.5, 0.75


@dataclass(frozen=True, eq=False)
class NormalModel:
    shares: Shares
    sites: int  # that trained it

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        """None until a fleet has trained one."""
        return cls.from_part(bundle.parts.get(PART))

    @classmethod
    def from_part(cls, part: Part | None) -> Self | None:
        if part is None or not part.weights:
            return None
        shapes, sites = shapes_of(part.weights), part.about.get("sites")
        if shapes not in (SHAPES, SHAPES_1) or type(sites) is not int:
            raise InputError("this model of normal has a shape that only another release of Meterwatch reads")
        shares = {name: table.clip(0, 1) for name, table in part.weights.items()}
        return cls(migrated(shares) if shapes == SHAPES_1 else shares, sites)

    @classmethod
    def from_vector(cls, vector: np.ndarray, sites: int) -> Self:
        return cls(shaped_like(empty_weights(), vector), sites)

    def to_part(self) -> Part:
        return Part("normal", {"sites": self.sites, "layout": LAYOUT}, self.shares)

    @property
    def usual_kinds(self) -> Mask:
        return self.shares["kinds"] >= USUAL_SHARE

    def unusual(self, exchanges: Exchanges) -> Mask:
        return np.logical_or.reduce(self.failures(exchanges) & self.counts(exchanges))

    def counts(self, exchanges: Exchanges) -> Mask:
        """Which failures are reported: those of checks that most sites pass, in that class, with no attack.

        Only the least telling can be left out everywhere. A hostile third can make honest sites fail a check
        in one class, and must not disarm the others that way.
        """
        counts = self.is_telling(exchanges)
        counts[Check.MORE] &= self.shares["fails_more"] < USUAL_SHARE
        counts[Check.SERIOUS_KIND] = True
        return counts

    def is_telling(self, exchanges: Exchanges) -> Mask:
        """For each check and exchange, whether most sites pass it in that class."""
        return self.shares["fails"][:, classes_of(exchanges)] < USUAL_SHARE

    def failures(self, exchanges: Exchanges) -> Mask:
        """A row for each check, and a column for each exchange."""
        # A call to the outside tells as much when the firewall stops it.
        is_real = exchanges["is_delivered"] | (exchanges["server"] == Party.OUTSIDE)
        serious, is_usual_kind = is_serious(exchanges), self.usual_kinds[kinds_of(exchanges)]
        # Which of the grid's protocols a site speaks, and which end calls, is its own choice.
        is_grid = (exchanges["activity"] == Activity.READ) | is_change(exchanges)
        is_rare_service = ~is_grid & (self.shares["services"][service_buckets(exchanges)] < USUAL_SHARE)
        is_plain = ~(serious | is_everyday(exchanges) | exchanges["is_routine"])
        excess = np.max([self.excess(amount, exchanges) for amount in TRAFFIC_AMOUNTS], axis=0)
        failures = {
            Check.MORE: excess >= _MORE,
            Check.SEARCH: exchanges["is_search"],
            Check.LONE_METER: is_real & is_plain & ~is_grid & exchanges["is_lone_meter"],
            Check.REFUSALS: self.excess("refusals", exchanges) >= _MANY,
            Check.SERVICE: is_real & is_plain & is_rare_service,
            Check.MUCH_MORE: excess >= _MUCH_MORE,
            Check.MANY_CHANGES: is_change(exchanges) & (self.excess("changes", exchanges) >= _MANY),
            Check.SERIOUS_SERVICE: is_real & serious & is_usual_kind & is_rare_service,
            Check.SERIOUS_KIND: is_real & serious & ~is_usual_kind,
        }
        return np.stack([failures[check] for check in Check])

    def usual_level(self, amount: str, exchanges: Exchanges) -> Floats:
        return self._usual_levels[amount][AMOUNTS[amount].rows_of(exchanges)]

    def excess(self, amount: str, exchanges: Exchanges) -> Floats:
        return exchanges[amount].clip(max=AMOUNTS[amount].levels + 1) - self.usual_level(amount, exchanges)

    @cached_property
    def _usual_levels(self) -> dict[str, Floats]:
        return {amount: _level_that_most_reach(self.shares[amount]) for amount in AMOUNTS}


def _level_that_most_reach(table: Floats) -> NDArray[np.float32]:
    """In each row, where the share falls through USUAL_SHARE. All sites reach level 0, and none the last."""
    shares = np.pad(table, ((0, 0), (1, 1)), constant_values=((0, 0), (1, 0)))
    rows, beyond = np.arange(len(shares)), (shares < USUAL_SHARE).argmax(axis=1)
    above, below = shares[rows, beyond - 1], shares[rows, beyond]
    return (beyond - (USUAL_SHARE - below) / (above - below)).astype(np.float32)
