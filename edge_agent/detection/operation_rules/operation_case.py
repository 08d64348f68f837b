"""An incident that a rule raises on operations: its devices, their outcomes, and its words."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.attack_kinds import counted, source_of
from edge_agent.detection.case import Finding
from edge_agent.detection.grouping import distinct, fingerprints, words
from edge_agent.detection.operation_rules.outcomes import Outcomes
from edge_agent.detection.operation_rules.rule import Counting, Rule
from edge_agent.detection.operation_rules.window import Operations, things_in
from edge_agent.detection.rule_case import RuleCase
from edge_agent.detection.traffic_counts import Distinct
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import Action
from feature_extractor.records.addresses import address_text
from feature_extractor.records.operation_text import device_text, object_text
from federation.protocol.incident import Incident

_SUSPICION = 0.5  # the confidence of a finding whose action is not known
_MOST_NAMED = 200  # devices in the incident itself; the coordinator lists them all from the operations
_MOST_SELECTED = 16  # clients or objects. An incident with more selects them all.
_MOST_RANGES = 4096  # any further range of points counts as one
_IN_SUMMARY = 2
_SLOWEST_UPDATE = 30 * SECOND  # so that a wave's meters can be listed within a minute of its end


def _name_new(
    names: dict[int, str], keys: NDArray[np.int64], rows: Operations, text: Callable[[Any], str], most: int
) -> None:
    if len(names) < most:
        for place in np.sort(np.unique(keys, return_index=True)[1])[:most].tolist():
            if len(names) < most and keys[place] not in names:
                names[int(keys[place])] = text(rows[place])


def _some(names: list[str]) -> str:
    return ", ".join(names[:_IN_SUMMARY]) + ", ..." * (len(names) > _IN_SUMMARY)


class OperationCase(RuleCase):
    def __init__(self, rule: Rule, memory_seconds: float) -> None:
        super().__init__(memory_seconds, lambda _: self._finding())
        self.rule = rule
        self._outcomes, self._things = Outcomes(), Distinct()
        self._devices: dict[int, str] = {}
        self._clients: dict[int, str] = {}
        self._objects: dict[int, str] = {}
        self._ranges: dict[int, int] = {}  # the points of those objects that have several
        self._actions: set[int] = set()
        self._broadcasts = self._reported_at = 0

    def add(self, rows: Operations) -> None:
        super().add(rows)
        self._outcomes.add(rows)
        self._count_things(rows)
        self._broadcasts += int(rows["broadcast"].sum())
        self._actions.update(distinct(rows["action"]).tolist())
        _name_new(self._devices, rows["device"], rows, device_text, _MOST_NAMED)
        _name_new(self._objects, rows["object"], rows, object_text, _MOST_SELECTED + 1)
        sources = fingerprints(rows["src"])
        _name_new(
            self._clients, sources, rows, lambda row: address_text(words(row["src"])), _MOST_SELECTED + 1
        )

    def _count_things(self, rows: Operations) -> None:
        things = things_in(rows, self.rule.counting)
        self._things.add(things)
        if self.rule.counting is Counting.POINTS:
            for place in np.flatnonzero(rows["points"] > 1)[: _MOST_RANGES - len(self._ranges)].tolist():
                self._ranges[int(things[place])] = int(rows["points"][place])

    def _counted(self) -> int:
        if self.rule.counting is Counting.MESSAGES:
            return self.count
        return len(self._things) + sum(self._ranges.values()) - len(self._ranges)

    def is_due(self, clock: int) -> bool:
        is_stale = self.last_clock > self._reported_at and clock - self._reported_at >= _SLOWEST_UPDATE
        return super().is_due(clock) or (self.rule.is_about_changes and is_stale)

    def report(self, clock: int, model_version: int, closed: bool) -> Incident:
        self._reported_at = clock
        return super().report(clock, model_version, closed)

    def _devices_text(self, noun: str) -> str:
        names = list(self._devices.values())
        if self._broadcasts and self.rule.is_about_changes:
            return f"every {noun} in reach of a broadcast ({_some(names)})"
        return (
            f"{noun} {names[0]}" if len(names) == 1 else f"{len(self._outcomes):,} {noun}s ({_some(names)})"
        )

    def _client_text(self) -> str:
        logical = self.tally.example["client"] if len(self.tally.sources) == 1 else 0
        return source_of(self.tally) + (f" (client {logical})" if logical else "")

    def _finding(self) -> Finding:
        rule, devices = self.rule, len(self._outcomes)
        if rule.on_many and (self._broadcasts or devices >= rule.on_many.limits[0][0]):
            rule = rule.on_many
        objects = list(dict.fromkeys(self._objects.values()))
        summary = rule.summary.format(
            devices=self._devices_text(rule.noun),
            client=self._client_text(),
            messages=counted(self.count, "message"),
            things=f"{self._counted():,}",
            objects=_some(objects),
        )
        evidence = {f"{rule.noun}s": devices, "messages": self.count, **self.evidence}
        if rule.counting in (Counting.POINTS, Counting.OBJECTS, Counting.CODES):
            evidence[rule.counting.name.lower()] = self._counted()
        confidence = 1.0 if rule.is_certain else _SUSPICION
        names = tuple(self._devices.values()) if rule.category == "metering" else ()
        finding = Finding(
            rule.category, rule.kind, summary, rule.severity, rule.technique, confidence, evidence, names
        )
        return self._with_outcomes(finding, objects) if rule.is_about_changes else finding

    def _with_outcomes(self, finding: Finding, objects: list[str]) -> Finding:
        counts, devices = self._outcomes.counts(), len(self._outcomes)
        is_plain = devices in (counts["confirmed"], counts["unreadable"]) or self._broadcasts
        told = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        was_mostly_refused = 2 * counts["refused"] > devices and not self._broadcasts
        few_obeyed = devices - counts["refused"] < self.evidence.get("limit", devices)
        is_lessened = finding.severity == "critical" and was_mostly_refused and few_obeyed
        return finding._replace(
            summary=finding.summary if is_plain else f"{finding.summary}: {told}",
            severity="high" if is_lessened else finding.severity,
            evidence=finding.evidence
            | counts
            | ({"broadcasts": self._broadcasts} if self._broadcasts else {}),
            actions=tuple(Action(action).name.lower() for action in sorted(self._actions)),
            clients=tuple(self._clients.values()) if len(self._clients) <= _MOST_SELECTED else (),
            objects=tuple(objects) if len(self._objects) <= _MOST_SELECTED else (),
        )
