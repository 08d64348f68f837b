"""The waves that a master is known to make: at which hours, and how fast.

A wave in the learning period is reported, since nothing tells it from an attack. From then on it is presumed
to be the master's habit, for as long as it recurs every week and no operator has called it an attack.
"""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.evidence_table import EvidenceTable
from edge_agent.detection.grouping import where
from edge_agent.detection.metering.habits import Habit, pattern_of
from edge_agent.detection.operation_rules.window import Operations
from edge_agent.detection.site_age import DAY, PROBATION, SiteAge

_MOST_HABITS = 256
_MOST_INCIDENTS = 16  # of one habit, on which a verdict still has an effect
_PRESUMED_FOR = PROBATION + DAY


@dataclass(slots=True)
class _Waves:
    habit: Habit = field(default_factory=Habit)
    verdicts: dict[str, bool | None] = field(default_factory=dict)  # by incident: whether it was harmless
    began_in_learning: bool = False
    presumed_until: float = 0  # the site's age; 0 unless the habit rests on the learning period alone


class WaveHabits:
    """A key is a rule's kind and a client's fingerprint."""

    def __init__(self, age: SiteAge) -> None:
        self._age = age
        self._known: EvidenceTable[_Waves] = EvidenceTable(
            _MOST_HABITS, lambda it: bool(it.habit.usual.hours)
        )

    def __contains__(self, key: Hashable) -> bool:
        return key in self._known

    def unusual(self, key: Hashable, rows: Operations) -> tuple[Operations, NDArray[np.int64] | None]:
        """The rows that no habit covers, and their paces if this client has made waves before."""
        age, waves = self._age, self._known.get(key)
        if waves and waves.began_in_learning and not age.is_learning:
            waves.habit.accept()
            waves.began_in_learning, waves.presumed_until = False, waves.habit.last_wave + _PRESUMED_FOR
        if waves is None:
            return rows, None
        if 0 < waves.presumed_until < age.seconds:
            waves.habit, waves.presumed_until = Habit(), 0
        paces = waves.habit.pace(rows)
        is_usual = waves.habit.is_usual(rows, paces)
        if waves.presumed_until and 4 * paces[-1, is_usual].max(initial=0) >= waves.habit.usual.peaks[-1]:
            waves.presumed_until = age.seconds + _PRESUMED_FOR
        return where(rows, ~is_usual), paces[:, ~is_usual]

    def note(
        self, key: Hashable, incident: str, rows: Operations, paces: NDArray[np.int64] | None, presume: bool
    ) -> None:
        """These rows have been reported. With `presume`, they become a habit when learning ends."""
        waves = self._known.get(key) or _Waves(began_in_learning=presume)
        self._known.put(key, waves)
        pattern = pattern_of(rows, waves.habit.pace(rows) if paces is None else paces)
        waves.habit.note_wave(pattern, self._age.at(int(rows["clock"][0])))
        waves.verdicts.setdefault(incident, None)
        if len(waves.verdicts) > _MOST_INCIDENTS:
            del waves.verdicts[next(iter(waves.verdicts))]

    def judge(self, incident: str, is_harmless: bool) -> None:
        """A verdict may come more than once. One that is withdrawn counts as not harmless."""
        for waves in self._known.values():
            if waves.verdicts.get(incident, is_harmless) != is_harmless:
                waves.verdicts[incident] = is_harmless
                waves.began_in_learning, waves.presumed_until = False, 0
                if is_harmless:
                    waves.habit.accept()
                else:
                    waves.habit = Habit()

    def describe(self) -> list[dict[str, Any]]:
        return [{"key": key, **asdict(waves)} for key, waves in self._known.items()]

    def restore(self, described: list[dict[str, Any]]) -> None:
        for stored in map(dict, described):
            key, habit = tuple(stored.pop("key")), Habit.restore(stored.pop("habit"))
            self._known.put(key, _Waves(habit, **stored))
