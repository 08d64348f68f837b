"""The latest events under one rule, until they pass one of its limits."""

from itertools import count, islice
from typing import Any

from numpy.typing import NDArray

from edge_agent.detection.grouping import fingerprints
from edge_agent.detection.metering.rules import Counting, Rule
from feature_extractor.compiled.layout import SECOND


class Window:
    def __init__(self) -> None:
        self._latest: dict[int, tuple[int, NDArray[Any]]] = {}  # by the thing counted, oldest first
        self._serial = count()

    def add(self, rule: Rule, event: NDArray[Any]) -> tuple[int, int] | None:
        """`event` is an array of one. Returns the limit that it reaches, if any."""
        most, clock = max(limit for limit, _ in rule.limits), int(event["clock"][0])
        if rule.counting is Counting.MESSAGES:
            things = list(islice(self._serial, min(int(event["count"][0]), most)))
        elif rule.counting is Counting.METERS:
            things = fingerprints(event["dst"], event["subject"]).tolist()
        else:
            things = event["detail"].tolist()
        for thing in things:
            self._latest.pop(thing, None)
            self._latest[thing] = clock, event
        while len(self._latest) > most:
            del self._latest[next(iter(self._latest))]
        for limit, seconds in rule.limits:
            oldest = next(islice(reversed(self._latest.values()), limit - 1, None), None)
            if oldest and clock - oldest[0] <= seconds * SECOND:
                return limit, seconds
        return None

    def last(self, seconds: int) -> list[NDArray[Any]]:
        since = max(clock for clock, _ in self._latest.values()) - seconds * SECOND
        return list({id(event): event for clock, event in self._latest.values() if clock >= since}.values())
