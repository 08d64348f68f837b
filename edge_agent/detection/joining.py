"""Tells what the judges say of one host within an hour as one incident, in order, and graver as it goes on.

The whole takes the id of the part that was reported first. Floods and crowds are left alone, since their
sources may be forged.
"""

from dataclasses import dataclass, field, replace

from edge_agent.detection.baseline.concerns import Kind, rank
from edge_agent.detection.baseline.story import LONGEST_STORY
from edge_agent.detection.site_age import HOUR
from feature_extractor.compiled.layout import SECOND
from federation.protocol.incident import MOST_STEPS, Incident, Severity, Step

MOST_REMEMBERED = 256  # incidents that have closed, and wholes that a verdict may still come for
_MOST_PARTS, _PARTS_IN_SUMMARY = 8, 3
_SORTS_FOR_HIGH = 3  # different things of medium severity, by one host
_IMPLIED_BY_A_WAVE = {Kind.FIRST_CHANGE, Kind.UNUSUAL_RATE}


def _is_about_one_host(incident: Incident) -> bool:
    return incident.sources == 1 and incident.category != "dos" and incident.kind != Kind.SILENT_METERS


def _are_near(one: Incident, other: Incident) -> bool:
    return one.first_seen - HOUR <= other.last_seen and other.first_seen - HOUR <= one.last_seen


def _steps_of(incident: Incident) -> list[Step]:
    own = Step(incident.first_seen, incident.summary, "", incident.kind, incident.severity, incident.judge)
    return incident.steps or [own]


def _claim_to_lead(part: Incident) -> tuple[bool, int, bool]:
    """A rule's name for what happened is more exact than "new", and so is the classifier's."""
    return part.judge == "rules", rank(part.severity), part.judge == "classifier"


def _rising_severity(parts: list[Incident], steps: list[Step]) -> Severity:
    """Several sorts of step are graver than any one, and so is a change made after looking around."""
    notable = [step for step in steps if step.severity != "low"]
    if any(part.actions and part.evidence.get("confirmed") for part in parts):
        changing = {Kind.FIRST_CHANGE, *(part.kind for part in parts if part.actions)}
        changes = [step.time for step in notable if step.kind in changing and step.severity != "medium"]
        looks = [step.time for step in notable if step.kind not in changing]
        if changes and looks and min(looks) < max(changes):
            return "critical"
    sorts = {step.kind for step in notable} - {Kind.UNUSUAL_RATE}
    return "high" if len(sorts) >= _SORTS_FOR_HIGH else "low"


@dataclass(slots=True)
class _Whole:
    id: str
    parts: dict[str, Incident] = field(default_factory=dict)
    revision: int = 0
    is_settled: bool = False
    held_until: int = 0  # the clock, if its parts have closed and a sequel may yet come

    def takes(self, incident: Incident) -> bool:
        """A verdict finds the classifier's records by the incident's id, and a wave's meters by its kind."""
        parts = self.parts.values()
        return (
            incident.judge != "classifier"
            and any(part.src_ip == incident.src_ip and _are_near(part, incident) for part in parts)
            and len(parts) < _MOST_PARTS
            and not self.is_settled
            and incident.first_seen <= min(part.first_seen for part in parts) + LONGEST_STORY
            and (incident.category == "anomaly" or all(part.category == "anomaly" for part in parts))
            and not any(part.kind == incident.kind for part in parts)
        )

    def report(self, cited: list[Incident], closed: bool) -> Incident:
        parts = sorted(self.parts.values(), key=lambda part: part.first_seen)
        lead = max(parts, key=_claim_to_lead)
        self.revision = max(self.revision + 1, lead.revision)
        if len(parts) == 1 and not lead.steps:
            return replace(lead, revision=self.revision, closed=closed)
        steps = [step for part in parts + cited for step in _steps_of(part)]
        gravest = sorted(steps, key=lambda step: -rank(step.severity))[:MOST_STEPS]
        steps = sorted(gravest, key=lambda step: step.time)
        return replace(
            lead,
            id=self.id,
            revision=self.revision,
            closed=closed,
            category=next((part.category for part in parts if part.category != "anomaly"), "anomaly"),
            summary=_summary(parts, lead),
            severity=max(_rising_severity(parts, steps), *(part.severity for part in parts), key=rank),
            first_seen=parts[0].first_seen,
            last_seen=max(part.last_seen for part in parts),
            targets=max(part.targets for part in parts),
            ports=max(part.ports for part in parts),
            actions=lead.actions or sorted({action for part in parts for action in part.actions}),
            steps=steps,
        )


def _summary(parts: list[Incident], lead: Incident) -> str:
    def is_implied(part: Incident) -> bool:
        return {step.kind for step in _steps_of(part)} <= _IMPLIED_BY_A_WAVE

    told = [part for part in parts if part is lead or not (lead.actions and is_implied(part))]
    gravest = sorted(told, key=lambda part: -rank(part.severity))[:_PARTS_IN_SUMMARY]
    return "; ".join(part.summary for part in told if part in gravest)


class Joiner:
    def __init__(self) -> None:
        self._part_ids: dict[str, list[str]] = {}  # of each whole that has several, for its verdict
        self._wholes: dict[str, _Whole] = {}  # by the ids of their parts
        self._latest: dict[str, Incident] = {}

    def settle(self, incident_id: str) -> list[str]:
        """The parts that a verdict is on. Nothing more is added to what an operator has dealt with."""
        if incident_id in self._wholes:
            self._wholes[incident_id].is_settled = True
        return self._part_ids.get(incident_id, [incident_id])

    def describe(self) -> dict[str, list[str]]:
        return self._part_ids

    def restore(self, described: dict[str, list[str]]) -> None:
        self._part_ids = described

    def join(self, reports: list[Incident], clock: int, close_all: bool) -> list[Incident]:
        """In place of the judges' reports, those of the wholes that they are part of."""
        told, changed = [], {}
        for incident in sorted(reports, key=lambda each: (each.judge != "classifier", each.first_seen)):
            if incident.id in self._wholes or (incident.revision == 1 and _is_about_one_host(incident)):
                whole = self._file(incident, clock)
                changed[whole.id] = whole
            else:
                told.append(incident)
        for whole in {whole.id: whole for whole in self._wholes.values()}.values():
            is_over = all(part.closed for part in whole.parts.values())
            is_closed = is_over and (
                close_all or clock >= whole.held_until or len(self._wholes) > 4 * MOST_REMEMBERED
            )
            if is_closed or whole.id in changed:
                told.append(whole.report(self._cited_by(whole), is_closed))
            for part_id in whole.parts if is_closed else ():
                del self._wholes[part_id]
        return told

    def _file(self, incident: Incident, clock: int) -> _Whole:
        whole = self._wholes.get(incident.id)
        whole = whole or next(
            (other for other in self._wholes.values() if other.takes(incident)), _Whole(incident.id)
        )
        self._wholes[incident.id], whole.parts[incident.id] = whole, incident
        if incident.closed and incident.judge == "rules" and incident.category == "anomaly":
            whole.held_until = clock + HOUR * SECOND  # a rule's case closes within minutes
        if len(whole.parts) > 1:
            self._part_ids[whole.id] = list(whole.parts)
        self._latest[incident.id] = incident
        for remembered in (self._latest, self._part_ids):
            if len(remembered) > MOST_REMEMBERED:
                del remembered[next(iter(remembered))]
        return whole

    def _cited_by(self, whole: _Whole) -> list[Incident]:
        """What other judges said of its host meanwhile, in incidents of their own."""
        first = next(iter(whole.parts.values()))
        return [
            other
            for other in self._latest.values()
            if other.src_ip == first.src_ip and other.id not in whole.parts and _are_near(first, other)
        ]
