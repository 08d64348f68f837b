"""Holds rows against rules, and opens an incident when a limit is reached."""

from collections.abc import Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.evidence_table import EvidenceTable
from edge_agent.detection.grouping import taken
from edge_agent.detection.open_cases import CROWD, OpenCases
from edge_agent.detection.operation_rules.operation_case import OperationCase
from edge_agent.detection.operation_rules.parties import Parties, weights_of
from edge_agent.detection.operation_rules.rule import AT_ONCE, Rule
from edge_agent.detection.operation_rules.window import Operations, Window
from edge_agent.detection.site_age import HOUR
from feature_extractor.compiled.layout import SECOND

SITE = None  # in place of a party: the rule sums over everyone
OTHERS = "others"  # the party of those who are too many to be told apart
_STANDS_OUT = 4  # requests. Randomly forged addresses come up twice, but hardly more often.
_MOST_WINDOWS = 512  # each holds up to 60 KB under the default limits
_SHORTEST_MEMORY, _LONGEST_MEMORY = 600, 6 * HOUR  # of a case, which is otherwise its limit's time


class Filed(NamedTuple):
    case: OperationCase
    rows: Operations  # with those that had been waiting in the window
    is_crowd: bool


class Evidence:
    def __init__(self) -> None:
        self.open_cases: OpenCases[OperationCase] = OpenCases()
        self._clock = 0
        self._windows: EvidenceTable[Window] = EvidenceTable(
            _MOST_WINDOWS, lambda it: it.nearness(self._clock)
        )
        self._parties = Parties()

    def is_open(self, rule: Rule, party: Hashable, clock: int) -> bool:
        return self.open_cases.current(_key(rule, party), clock) is not None

    def is_watching(self, rule: Rule, party: Hashable) -> bool:
        key = _key(rule, party)
        return key in self._windows or key in self.open_cases.cases

    def weigh_by(self, rule: Rule, parties: NDArray[np.int64], rows: Operations) -> None:
        """Each row against its own party, such as `fingerprints(rows["src"])` or `rows["device"]`."""
        if len(rows):
            split = self._parties.split(parties, partial(self.is_watching, rule), rows)
            if rule.limits == AT_ONCE:
                self.weigh(rule, OTHERS, rows.take(split.others))
            for party, places in split.parties:
                self.weigh(rule, party, taken(rows, places))

    def weigh(self, rule: Rule, party: Hashable, rows: Operations) -> Filed | None:
        """All rows against one party, or against SITE. Returns the latest incident that they joined."""
        key, filed = _key(rule, party), None
        while len(rows):
            self._clock = clock = int(rows["clock"][0])
            case = self.open_cases.current(key, clock)
            if case is None and rule.limits == AT_ONCE and party is not SITE:
                case = self._crowd_for(rule, party, rows, clock)
            if case is None:
                window = self._windows.pop(key, None) or Window()
                reached = window.add(rule, rows)
                if reached is None:
                    self._windows.put(key, window)
                    break
                rows = reached.rows
                case = self._open(rule, key, rows, reached.limit, reached.seconds)
                within_limit = int(
                    rows["clock"].searchsorted(rows["clock"][0] + reached.seconds * SECOND, "right")
                )
            else:
                within_limit = 1
            gaps = np.flatnonzero(np.diff(rows["clock"][within_limit - 1 :]) > case.memory)
            count = within_limit + int(gaps[0]) if len(gaps) else len(rows)
            case.add(rows[:count])
            filed, rows = Filed(case, rows[:count], self.open_cases.cases.get(key) is not case), rows[count:]
        return filed

    def _crowd_for(self, rule: Rule, party: Hashable, rows: Operations, clock: int) -> OperationCase | None:
        """While senders are too many to tell apart, one with little weight is counted among them."""
        if party == OTHERS:
            return self.open_cases.current((rule.kind, CROWD), clock)
        is_light = weights_of(rows).sum() < _STANDS_OUT
        return self.open_cases.current((rule.kind, OTHERS), clock) if is_light else None

    def _open(self, rule: Rule, key: Hashable, rows: Operations, limit: int, seconds: int) -> OperationCase:
        start = partial(
            OperationCase, rule, rule.memory or min(max(seconds, _SHORTEST_MEMORY), _LONGEST_MEMORY)
        )
        case = self.open_cases.open(key, int(rows["clock"][0]), start, int(weights_of(rows).sum()))
        if limit > 1:
            case.evidence = {"limit": limit, "limit_seconds": seconds}
        return case


def _key(rule: Rule, party: Hashable) -> Hashable:
    return rule.kind if party is SITE else (rule.kind, party)
