"""What the baseline has seen one host do, told in order as one incident."""

import secrets
from collections import Counter

from edge_agent.detection.baseline import wording
from edge_agent.detection.baseline.activity import MOST_HOSTS_NAMED, Activity
from edge_agent.detection.baseline.concerns import TECHNIQUES, Kind, rank
from edge_agent.detection.baseline.new_relations import is_grave
from edge_agent.detection.site_age import DAY, HOUR
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import Action
from feature_extractor.records.addresses import address_text
from federation.protocol.incident import MOST_STEPS, Incident, Severity, Step
from federation.protocol.techniques import Technique

STORY_SECONDS = HOUR
LONGEST_STORY = 6 * HOUR  # a later step is a new incident, since the operator has had time to deal with this
# A beacon may call only a few times a day, and is one incident all the same.
LINGERING_SECONDS = DAY + HOUR
# A master's first day may have had no switching in it. Until a verdict, its weekly work is one incident.
_UNANSWERED_CHANGE_SECONDS = 7 * DAY + HOUR
_LINGERING = (
    Kind.OUTSIDE_CALLS,
    Kind.WATCH_LIST,
    Kind.DEVICE_TURNED_CLIENT,
    Kind.ROGUE_DHCP,
    Kind.ROGUE_ROUTER,
)
SURGES = (Kind.UNUSUAL_RATE, Kind.UNUSUAL_VOLUME)
_KINDS = list(Kind)  # among equals, the first names the incident
_CONFIDENCE = 0.5  # unusual is not the same as hostile
_STEPS_IN_SUMMARY = 3
_MOST_SLICES = 60
_FIRST_UPDATE, _SLOWEST_UPDATE = 2, HOUR  # seconds, while only its counts change: the uplink is metered
_TECHNIQUES_BY_ACTION = {Action.RESTART: Technique.DEVICE_RESTART, Action.FIRMWARE: Technique.SYSTEM_FIRMWARE}


def _severity(activity: Activity) -> Severity:
    return activity.severity or "low"


def _gravity(activity: Activity) -> tuple[int, int]:
    return rank(_severity(activity)), -_KINDS.index(activity.concern.kind)


def _patience(activity: Activity) -> int:
    """For how many seconds its story waits for it to come back."""
    if activity.concern.kind is Kind.FIRST_CHANGE and not activity.is_told_once:
        return _UNANSWERED_CHANGE_SECONDS
    return LINGERING_SECONDS if activity.concern.kind in _LINGERING else STORY_SECONDS


def _only_carries(connection: Activity, other: Activity) -> bool:
    """A connection says nothing more than the requests that it carried."""
    return (
        bool(other.first.terms.app_protocol)
        and not connection.first.terms.app_protocol
        and (connection.concern.kind in SURGES or other.concern.kind not in SURGES)
        and connection.concern.kind is not Kind.UNUSUAL_VOLUME
        and connection.ports <= other.ports
        and _gravity(connection)[0] <= _gravity(other)[0]
    )


def _only_prepares(request: Activity, other: Activity) -> bool:
    """Nor does a login or a selection say more than the requests that followed it."""
    preludes, own, others = (
        (Action.LOGIN, Action.LOGOUT, Action.SELECT),
        request.first.terms,
        other.first.terms,
    )
    return (
        bool(own.app_protocol)
        and own.app_protocol == others.app_protocol
        and own.action in preludes
        and others.action not in preludes
        and _gravity(request)[0] <= _gravity(other)[0]
    )


class Story:
    def __init__(self, name: wording.Namer) -> None:
        self.id = secrets.token_hex(16)
        self.activities: list[Activity] = []
        self.revision = 0
        self.last_clock = 0
        self.is_ended = False
        self._name, self._patience = name, 0
        self._is_changed, self._next_update, self._told_outline = False, 0, (0, 0)

    def include(self, activity: Activity) -> None:
        if activity not in self.activities:
            self.activities.append(activity)
            if len(self.activities) > 2 * MOST_STEPS:
                self.activities.remove(min(reversed(self.activities), key=_gravity))
                self._patience = max(map(_patience, self.activities))
        self._patience = max(self._patience, _patience(activity))
        self.last_clock, self._is_changed = max(self.last_clock, activity.clock), True

    @property
    def gravity(self) -> int:
        return max(rank(activity.severity) for activity in self.activities)

    def is_fresh(self, clock: int) -> bool:
        """Whether something else that the host does now belongs to it."""
        is_young = clock - self.activities[0].first.clock <= LONGEST_STORY * SECOND
        return is_young and not self.is_ended and clock - self.last_clock <= STORY_SECONDS * SECOND

    def is_over(self, clock: int) -> bool:
        return self.is_ended or clock - self.last_clock > self._patience * SECOND

    def is_due(self, clock: int) -> bool:
        return self._is_changed and (clock >= self._next_update or self._outline() != self._told_outline)

    def _outline(self) -> tuple[int, int]:
        return len(self.activities), self.gravity

    def report(self, clock: int, model_version: int, closed: bool) -> Incident:
        self._next_update = clock + min(_FIRST_UPDATE << min(self.revision, 16), _SLOWEST_UPDATE) * SECOND
        self.revision, self._is_changed, self._told_outline = self.revision + 1, False, self._outline()
        return self._incident(self._told(), model_version, closed)

    def _told(self) -> list[Activity]:
        def is_implied(activity: Activity) -> bool:
            return any(
                _only_carries(activity, other) or _only_prepares(activity, other) for other in self.activities
            )

        return sorted(
            (each for each in self.activities if not is_implied(each)), key=lambda each: each.first.ts
        )

    def _steps(self, told: list[Activity]) -> list[Step]:
        gravest = sorted(told, key=_gravity, reverse=True)[:MOST_STEPS]
        return [
            Step(
                time=activity.first.ts / SECOND,
                text=wording.phrase(activity, self._name),
                why=wording.reason(activity),
                kind=str(activity.concern.kind),
                severity=_severity(activity),
                judge=activity.concern.judge,
            )
            for activity in told
            if activity in gravest
        ]

    def _narrative(self, told: list[Activity]) -> str:
        gravest = sorted(told, key=_gravity, reverse=True)[:_STEPS_IN_SUMMARY]
        phrases = [wording.phrase(activity, self._name) for activity in told if activity in gravest]
        more = f", and {len(told) - len(gravest)} more" if len(told) > len(gravest) else ""
        return phrases[0] if len(phrases) == 1 else f"first {', then '.join(phrases)}{more}"

    def _summary(self, told: list[Activity], lead: Activity, sources: int) -> str:
        if lead.concern.kind is Kind.SILENT_METERS:
            return self._narrative(told)
        host = self._name(lead.first.terms.client)
        if sources > 1:
            others = "another host" if sources == 2 else f"{sources - 1:,} other hosts"
            return f"{host} and {others} {self._narrative(told)}".replace(" was claimed", " were claimed")
        why = wording.reason(lead)
        return f"{host} {self._narrative(told)}" + (f": {why}" if why and len(told) == 1 else "")

    def _incident(self, told: list[Activity], model_version: int, closed: bool) -> Incident:
        lead = max(told, key=_gravity)
        first, kind = lead.first, lead.concern.kind
        clients = list({client: None for activity in self.activities for client in activity.clients})
        servers = {server for activity in self.activities for server in activity.servers}
        sources = max(len(clients), *(activity.client_count for activity in self.activities))
        # A request's packets are also those of its connection, so the two are not added up.
        of_connections, of_requests = Counter[str](), Counter[str]()
        for activity in self.activities:
            (of_requests if activity.first.terms.app_protocol else of_connections).update(activity.amounts)
        amounts = of_connections | of_requests
        actions = sorted(
            {Action(each.first.terms.action).name.lower() for each in told if is_grave(each.first)}
        )
        by_action = (
            _TECHNIQUES_BY_ACTION.get(Action(first.terms.action)) if kind is Kind.FIRST_CHANGE else None
        )
        return Incident(
            id=self.id,
            revision=self.revision,
            category="anomaly",
            kind=str(kind),
            summary=self._summary(told, lead, sources),
            severity=_severity(lead),
            confidence=_CONFIDENCE,
            technique=str(by_action or TECHNIQUES[kind]),
            model_version=model_version,
            first_seen=min(activity.first.ts for activity in self.activities) / SECOND,
            last_seen=max(activity.last_ts for activity in self.activities) / SECOND,
            closed=closed,
            src_ip=address_text(first.terms.client),
            src_port=first.src_port,
            dest_ip=address_text(first.terms.server if any(first.terms.server) else first.terms.client),
            dest_port=first.dst_port,
            protocol=first.protocol,
            sources=sources,
            targets=max(len(servers), *(activity.server_count for activity in self.activities)),
            ports=len({port for activity in self.activities for port in activity.ports}),
            connections=max(amounts["connections"], 0 if lead.meters else 1),
            src_packets=amounts["src_packets"],
            dest_packets=amounts["dst_packets"],
            src_bytes=amounts["src_bytes"],
            dest_bytes=amounts["dst_bytes"],
            evidence=wording.evidence(lead),
            timeline=_timeline(told),
            meters=lead.meters[:MOST_HOSTS_NAMED],
            actions=actions,
            clients=list(map(address_text, clients)) if actions and sources == len(clients) else [],
            judge=lead.concern.judge,
            steps=self._steps(told),
        )


def _timeline(activities: list[Activity]) -> list[tuple[float, int]]:
    """In slices of equal width, a power of two seconds."""
    uses = [(second, count) for each in activities for second, count in each.timeline.items() if count]
    first, last, width = min(uses, default=(0,))[0], max(uses, default=(0,))[0], 1
    while last // width - first // width >= _MOST_SLICES:
        width *= 2
    slices: Counter[int] = Counter()
    for second, count in uses:
        slices[second - second % width] += count
    return [(float(start), count) for start, count in sorted(slices.items())]
