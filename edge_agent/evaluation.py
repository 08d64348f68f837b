"""Runs the whole detector over labelled captures, and counts what it got right."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from edge_agent.detection import Detector
from edge_agent.detection.grouping import fingerprints
from feature_extractor.compiled.layout import SECOND, allocate
from feature_extractor.decode.packet import Address
from feature_extractor.flows.table import MAX_FLOWS
from feature_extractor.protocols.announcements import Announcement
from feature_extractor.records.addresses import address_words
from feature_extractor.records.batch import RecordBatch
from federation.protocol.incident import Incident
from models.inference import Classifier
from models.labelled_captures.ground_truth import Truth
from models.labelled_captures.manifest import UNKNOWN, LabelledCapture
from models.labelled_captures.samples import OnProgress, batches_of
from models.schema import NORMAL, TRAFFIC_CLASSES

LARGE_ATTACK = 20  # connections
_SLACK_SECONDS = 5
_NORMAL_TRAFFIC = "normal", ""
_PROBES_WITHOUT_CONNECTIONS = Announcement.NEIGHBOUR_QUERY.value, Announcement.OTHER_PROTOCOL.value


@dataclass(slots=True)
class Counts:
    """An attack is one kind in one capture. It is found by an incident that names both of its ends."""

    normal_connections: int = 0
    normal_flagged: int = 0
    false_incidents: int = 0
    attack_connections: int = 0
    attack_flagged: int = 0
    attacks: int = 0
    found: int = 0
    right_class: int = 0
    large_attacks: int = 0
    large_found: int = 0
    large_right_class: int = 0
    most_incidents: int = 0  # for one attack

    def add(self, other: "Counts") -> None:
        for name in (count.name for count in fields(self)):
            both = getattr(self, name), getattr(other, name)
            setattr(self, name, max(both) if name == "most_incidents" else sum(both))


def _pairs_of(sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    return fingerprints(sources, fingerprints(targets))


@dataclass(slots=True)
class _Traffic:
    """Of one class and kind, in one capture."""

    flows: int = 0
    flagged: int = 0
    pairs: list[NDArray[Any]] = field(default_factory=list)  # of source and target: a flood has millions
    first: float = np.inf
    last: float = 0

    def note_ends(self, rows: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any]) -> None:
        self.pairs.append(pandas.unique(_pairs_of(sources, targets)))
        self.first = min(self.first, rows["ts"].min() / SECOND)
        self.last = max(self.last, rows["last_ts"].max() / SECOND)

    def is_named_by(self, incident: Incident) -> bool:
        if (
            incident.first_seen > self.last + _SLACK_SECONDS
            or incident.last_seen < self.first - _SLACK_SECONDS
        ):
            return False
        ends = allocate(Address, 2)
        ends[0], ends[1] = address_words(incident.src_ip), address_words(incident.dest_ip)
        (pair,) = _pairs_of(ends[:1], ends[1:])
        return any(pair in pairs for pairs in self.pairs)


@dataclass(slots=True)
class Outcome:
    capture: LabelledCapture
    by_kind: dict[tuple[str, str], Counts]  # by class and kind of attack
    false_incidents: list[Incident]
    confidences: list[tuple[float, bool]]  # of the model's incidents, and whether class and ends were right


class _Labelled:
    """Sorts a capture's records by their labels."""

    def __init__(self, capture: LabelledCapture) -> None:
        self.traffic: dict[tuple[str, str], _Traffic] = defaultdict(_Traffic)
        self._capture, self._truth = capture, Truth(capture)
        # A flow has several snapshots, and counts once. Its slot is its own for as long as it lives.
        self._counted, self._counted_as_flagged = np.zeros((2, MAX_FLOWS), np.int64)

    def add(self, batch: RecordBatch, flagged: NDArray[np.bool_]) -> None:
        classes, kinds = self._truth.of(batch)
        kinds[classes == NORMAL] = ""
        kind_numbers, kind_names = pandas.factorize(kinds)
        groups = kind_numbers * len(TRAFFIC_CLASSES) + classes
        for group in np.flatnonzero(np.bincount(groups[classes != UNKNOWN])).tolist():
            kind, number = divmod(group, len(TRAFFIC_CLASSES))
            rows = (groups == group) & (classes == number)
            part = self.traffic[TRAFFIC_CLASSES[number], kind_names[kind]]
            connections = batch.connections.compress(rows)
            part.flows += _count_once(self._counted, connections)
            part.flagged += _count_once(self._counted_as_flagged, connections.compress(flagged[rows]))
            if number != NORMAL:
                part.note_ends(connections, *_attack_ends(number, connections))
        if self._capture.label == "probe":
            self._add_probes(batch.announcements)

    def _add_probes(self, events: NDArray[Any]) -> None:
        """A scanner's ARP requests are part of its scan, though they are no connections."""
        events = events[np.isin(events["kind"], _PROBES_WITHOUT_CONNECTIONS)]
        events = events[self._truth.is_meant(events)]
        if len(events):
            self.traffic["probe", self._capture.attack_kind].note_ends(events, events["src"], events["dst"])


def _count_once(counted: NDArray[np.int64], connections: NDArray[Any]) -> int:
    slots, flows = connections["slot"], connections["flow_id"]
    unseen = pandas.unique(flows[counted[slots] != flows])
    counted[slots] = flows
    return len(unseen)


def _attack_ends(traffic_class: int, connections: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Attackers and victims. Whoever logs in is the client, also where the server was heard first."""
    sources, targets = connections["src"], connections["dst"]
    if TRAFFIC_CLASSES[traffic_class] not in ("r2l", "u2r"):
        return sources, targets
    from_client = connections["dst_port"] == connections["service_port"]
    return np.where(from_client, sources, targets), np.where(from_client, targets, sources)


def _replay(
    capture: LabelledCapture, classifier: Classifier, on_progress: OnProgress | None
) -> tuple[dict[tuple[str, str], _Traffic], list[Incident]]:
    labelled, detector = _Labelled(capture), Detector(classifier)
    incidents: dict[str, Incident] = {}
    for batch in batches_of(capture, classifier.bundle.schema, on_progress):
        incidents |= {incident.id: incident for incident in detector.examine(batch)}
        labelled.add(batch, classifier.judge(batch).flagged)
    return labelled.traffic, list(incidents.values())


def _attack_counts(attack: _Traffic, naming: int, in_class: int) -> Counts:
    found, right, large = int(naming > 0), int(in_class > 0), int(attack.flows >= LARGE_ATTACK)
    return Counts(
        attack_connections=attack.flows,
        attack_flagged=attack.flagged,
        attacks=1,
        found=found,
        right_class=right,
        large_attacks=large,
        large_found=large * found,
        large_right_class=large * right,
        most_incidents=naming,
    )


def judge(capture: LabelledCapture, classifier: Classifier, on_progress: OnProgress | None = None) -> Outcome:
    """An incident that fits no labelled attack is false, in a capture of an attack too."""
    attacks, incidents = _replay(capture, classifier, on_progress)
    normal, by_kind, right = attacks.pop(_NORMAL_TRAFFIC, _Traffic()), {}, set()
    classes = {traffic_class for traffic_class, _ in attacks}
    for (traffic_class, kind), attack in attacks.items():
        # An incident about another attack by the same host does not find this one.
        others = classes - {traffic_class}
        if not attack.flagged and len(attacks) > 1:
            others = set(TRAFFIC_CLASSES)
        naming = [i for i in incidents if attack.is_named_by(i) and i.category not in others]
        in_class = {incident.id for incident in naming if incident.category == traffic_class}
        right |= in_class
        by_kind[traffic_class, kind] = _attack_counts(attack, len(naming), len(in_class))
    false = [i for i in incidents if not any(attack.is_named_by(i) for attack in attacks.values())]
    if normal.flows or false:
        by_kind[_NORMAL_TRAFFIC] = Counts(normal.flows, normal.flagged, len(false))
    confidences = [(i.confidence, i.id in right) for i in incidents if i.judge == "classifier"]
    return Outcome(capture, by_kind, false, confidences)


GROUPINGS: dict[str, Callable[[LabelledCapture, str, str], str]] = {
    "network": lambda capture, traffic_class, kind: capture.network,
    "class": lambda capture, traffic_class, kind: traffic_class,
    "kind": lambda capture, traffic_class, kind: kind or traffic_class,
    "total": lambda capture, traffic_class, kind: "all",
}


def summed(outcomes: Iterable[Outcome], grouping: str) -> dict[str, Counts]:
    groups: dict[str, Counts] = defaultdict(Counts)
    for outcome in outcomes:
        for (traffic_class, kind), counts in outcome.by_kind.items():
            groups[GROUPINGS[grouping](outcome.capture, traffic_class, kind)].add(counts)
    return dict(sorted(groups.items()))
