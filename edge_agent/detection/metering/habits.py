"""What a head-end does to many meters as a matter of course: which change, at which hours, how fast."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.site_age import DAY, HOUR, PROBATION
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import Action

Operations = NDArray[Any]
SMALLEST_BLOCK = 96  # bytes. A request this large may be a piece of firmware; no single setting is.
ALL_HOURS = (1 << 24) - 1
_SPANS = (60, HOUR)  # seconds over which pace is counted, by the clock's own minutes and hours
# The most that the pace may exceed its usual peak by. A peak that straddles two spans counts as half.
_LEEWAY = (4, 3)
_LEAST_DAYS = 3  # on which a wave must have come, for a week of them to make a habit
_PATTERNS = ("usual", "before_verdict", "reported")
_VERSION_1_NAMES = {Action.WRITE: "hidden_write", Action.INVOKE: "hidden_action"}


def change_keys(rows: Operations) -> NDArray[np.int64]:
    """Equal for rows with the same `change_name`."""
    is_unknown = rows["action"] <= Action.INVOKE.value
    objects = (
        np.where(rows["hidden"], np.minimum(rows["object"], SMALLEST_BLOCK), rows["object"]) * is_unknown
    )
    return objects << 7 | rows["action"].astype(np.int64) << 2 | rows["hidden"] * 2 | rows["after_read"]


def change_name(row: Any) -> str:
    """What tells one change from another. Of a hidden one, that is its size."""
    action = Action(row["action"])
    if action not in _VERSION_1_NAMES:
        name = f"{action.name.lower()} 0"
    elif not row["hidden"]:
        name = f"{action.name.lower()} {row['object']}"
    else:
        name = (
            "hidden_block 0"
            if row["object"] >= SMALLEST_BLOCK
            else f"{_VERSION_1_NAMES[action]} {row['object']}"
        )
    return name + " after a read" * bool(row["after_read"])


@dataclass(slots=True)
class Pattern:
    hours: int = 0  # a bit for each hour of the day, in UTC
    peaks: list[int] = field(default_factory=lambda: [0] * len(_SPANS))  # the most requests in each span

    def widen(self, other: "Pattern") -> None:
        self.hours |= other.hours
        self.peaks = list(map(max, self.peaks, other.peaks))


@dataclass(slots=True)
class Habit:
    """One change by one client. Times are the site's age."""

    usual: Pattern = field(default_factory=Pattern)
    before_verdict: Pattern = field(
        default_factory=Pattern
    )  # what was usual until a wave was judged harmless
    reported: Pattern = field(default_factory=Pattern)  # of waves, until they are accepted or have recurred
    first_wave: float = 0
    last_wave: float = 0
    days_with_waves: int = 0
    first_polls: int = 0  # meters whose first poll had this change
    learns_until: float = 0  # -1 until the change is next seen, if version 1 knew it as a habit
    counts: list[list[int]] = field(
        default_factory=lambda: [[0, 0] for _ in _SPANS]
    )  # a span, and its requests

    def pace(self, rows: Operations) -> NDArray[np.int64]:
        """Count the rows. For each span and row, how many requests that span has had so far."""
        paces = np.empty((len(_SPANS), len(rows)), np.int64)
        for pace, seconds, latest in zip(paces, _SPANS, self.counts, strict=True):
            spans = np.maximum.accumulate(rows["ts"] // (seconds * SECOND))
            pace[:] = (
                np.arange(1, len(rows) + 1) - spans.searchsorted(spans) + latest[1] * (spans == latest[0])
            )
            latest[:] = int(spans[-1]), int(pace[-1])
        return paces

    def is_usual(self, rows: Operations, paces: NDArray[np.int64]) -> NDArray[np.bool_]:
        """An hour either way is allowed, since head-ends follow local time."""
        hours = self.usual.hours
        nearby = hours | hours << 1 | hours >> 1 | hours << 23 | hours >> 23
        allowed = np.multiply(self.usual.peaks, _LEEWAY)[:, None]
        return (nearby >> _hours_of(rows) & 1 > 0) & (paces <= allowed).all(axis=0)

    def note_wave(self, pattern: Pattern, age: float) -> None:
        if age - self.last_wave > 2 * PROBATION or not self.days_with_waves:
            self.reported, self.first_wave, self.days_with_waves = Pattern(), age, 0
        self.days_with_waves += not self.days_with_waves or age // DAY != self.last_wave // DAY
        self.last_wave = age
        self.reported.widen(pattern)
        if age - self.first_wave >= PROBATION and self.days_with_waves >= _LEAST_DAYS:
            self.usual.widen(self.reported)
            self.days_with_waves = 0

    def accept(self) -> None:
        if self.days_with_waves:
            self.before_verdict, self.days_with_waves = replace(self.usual), 0
        self.usual.widen(self.reported)

    def retract(self) -> None:
        if not self.days_with_waves:
            self.usual = replace(self.before_verdict)

    @classmethod
    def restore(cls, stored: dict[str, Any] | list[float]) -> "Habit":
        if isinstance(stored, list):  # version 1 kept the times of the first and the last wave
            first, last = stored
            if last - first >= PROBATION:
                return cls(learns_until=-1)
            return cls(first_wave=first, last_wave=last, days_with_waves=1)
        patterns: dict[str, Any] = {name: Pattern(**stored[name]) for name in _PATTERNS if name in stored}
        return cls(**stored | patterns)


def _hours_of(rows: Operations) -> NDArray[np.int64]:
    return rows["ts"] // (HOUR * SECOND) % 24


def pattern_of(rows: Operations, paces: NDArray[np.int64]) -> Pattern:
    return Pattern(int(np.bitwise_or.reduce(1 << _hours_of(rows))), paces.max(axis=1).tolist())
