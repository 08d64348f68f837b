"""Evidence about one source or target, which becomes an incident once there is enough of it."""

import math
import secrets
from dataclasses import dataclass
from typing import NamedTuple

from edge_agent.detection.grouping import words
from edge_agent.detection.traffic_counts import Tally
from feature_extractor.compiled.layout import SECOND
from feature_extractor.records.addresses import address_text
from federation.protocol.incident import Category, Incident, Severity

_FIRST_UPDATE = 2 * SECOND
_SLOWEST_UPDATE = 300 * SECOND  # the uplink is metered


class Finding(NamedTuple):
    """What a case amounts to, in an operator's terms."""

    category: Category
    kind: str
    summary: str
    severity: Severity
    technique: str
    confidence: float
    evidence: dict[str, float]
    meters: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    judge: str = "rules"


@dataclass(slots=True)
class FadingWeight:
    """A sum of evidence that fades with the time constant `memory`, in nanoseconds."""

    memory: int
    value: float = 0.0
    clock: int = 0

    def at(self, clock: int) -> float:
        return self.value * math.exp(min(self.clock - clock, 0) / self.memory)

    def add(self, weight: float, clock: int) -> None:
        self.value, self.clock = self.at(clock) + weight, max(self.clock, clock)


class Case:
    def __init__(self, memory_seconds: float) -> None:
        """Evidence fades with the time constant `memory_seconds`, and that long a silence closes the case."""
        self.id = secrets.token_hex(16)
        self.tally = Tally()
        self.memory = int(memory_seconds * SECOND)
        self.first_clock = self.last_clock = 0
        self.is_incident = False
        self.weight = FadingWeight(self.memory)
        self._revision = 0
        self._changed = False
        self._next_update = 0

    def finding(self) -> Finding:
        raise NotImplementedError

    def weigh(self, weight: float, clock: int) -> None:
        """Add evidence. A total of 1 makes an incident."""
        self.weight.add(weight, clock)
        self.last_clock, self._changed = max(self.last_clock, clock), True
        self.is_incident |= self.weight.value >= 1 - 1e-6

    def is_over(self, clock: int) -> bool:
        return clock - self.last_clock > self.memory

    def is_due(self, clock: int) -> bool:
        return self.is_incident and self._changed and clock >= self._next_update

    def report(self, clock: int, model_version: int, closed: bool) -> Incident:
        self._next_update = clock + min(_FIRST_UPDATE << min(self._revision, 16), _SLOWEST_UPDATE)
        self._revision, self._changed = self._revision + 1, False
        tally, finding, example = self.tally, self.finding(), self.tally.example
        src_packets, dest_packets, src_bytes, dest_bytes = tally.volumes.tolist()
        return Incident(
            id=self.id,
            revision=self._revision,
            category=finding.category,
            kind=finding.kind,
            summary=finding.summary,
            severity=finding.severity,
            confidence=round(finding.confidence, 3),
            technique=str(finding.technique),
            model_version=model_version,
            first_seen=tally.first_ts / SECOND,
            last_seen=tally.last_ts / SECOND,
            closed=closed,
            src_ip=address_text(words(example["src"])),
            src_port=int(example["src_port"]),
            dest_ip=address_text(words(example["dst"])),
            dest_port=int(example["dst_port"]),
            protocol=int(example["protocol"]),
            sources=len(tally.sources),
            targets=len(tally.targets),
            ports=tally.ports,
            connections=tally.connections,
            src_packets=src_packets,
            dest_packets=dest_packets,
            src_bytes=src_bytes,
            dest_bytes=dest_bytes,
            evidence=finding.evidence,
            timeline=tally.timeline.slices(),
            meters=list(finding.meters),
            actions=list(finding.actions),
            clients=list(finding.clients),
            objects=list(finding.objects),
            judge=finding.judge,
        )
