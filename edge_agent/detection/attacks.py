"""Gathers the records that the model flags into cases, so that one scan or flood is one incident."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.attack_case import AttackCase
from edge_agent.detection.case import Case
from edge_agent.detection.grouping import Rows, fingerprints, grouped, is_among, mixed, taken
from edge_agent.detection.link_attacks import LinkAttacks
from edge_agent.detection.open_cases import CROWD, OpenCases
from edge_agent.detection.threats import (
    LIMITS,
    Threat,
    columns_of,
    is_flood,
    may_be_evidence,
    threats_of,
    weights_of,
)
from edge_agent.detection.traffic_counts import VOLUMES
from feature_extractor.compiled.layout import SECOND
from feature_extractor.flows.table import MAX_FLOWS
from feature_extractor.records.batch import RecordBatch
from models.inference import Classifier
from models.lessons import Verdicts

Filed = list[tuple[Case, Rows]]
_Run = tuple[Threat, int, Rows]  # and a party, and its records
_PAIRED_FIELDS = ("src", "src_port", "src_packets", "src_bytes", "src_hardware")


class Attacks:
    """Floods are gathered by target, since their sources may be forged. The rest are gathered by source."""

    def __init__(self) -> None:
        self.open_cases: OpenCases[Any] = OpenCases()
        self._link_attacks = LinkAttacks(self.open_cases)
        # What has been counted of the flow in each of the sensor's slots, since it has several snapshots.
        self._counted_flows = np.zeros(MAX_FLOWS, np.int64)
        self._counted_volumes = np.zeros((MAX_FLOWS, len(VOLUMES)), np.int64)

    def examine(self, batch: RecordBatch, judged: Verdicts, classifier: Classifier) -> Filed:
        """File the records that are evidence, and return the case that each went to."""
        self._link_attacks.examine(batch)
        rows = np.flatnonzero(may_be_evidence(batch, judged.flagged))
        if not len(rows):
            return []
        verdicts = Verdicts(taken(judged.probabilities, rows), taken(judged.lessons, rows))
        heard, column = taken(batch.connections, rows), columns_of(batch, rows)
        sources, targets = fingerprints(heard["src"]), fingerprints(heard["dst"])
        by_scanner = is_among(sources, self._parties_to(Threat.SCAN, Threat.PING_SWEEP))
        threats = threats_of(column, verdicts, by_scanner, is_among(targets, self._parties_to(Threat.FLOOD)))
        # A login may have been joined midstream, at the server's turn.
        is_backwards = is_among(threats, (Threat.GUESSING, Threat.ROOT_SHELL)) & (column("reversed") > 0)
        connections = _turned(heard, is_backwards)
        parties = np.where(is_flood(threats) | is_backwards, targets, sources)
        is_new, added = self._count(heard)
        counts = is_new & (verdicts.flagged | (threats == Threat.SCAN.value))
        weights = weights_of(column, threats, counts, added)
        filed: Filed = []
        runs = _runs(heard["clock"], parties, threats, verdicts.lessons)
        for case, members in self._weigh(runs, heard["clock"], verdicts.lessons, weights, classifier).items():
            places, volumes = rows[members], taken(added, members)
            case.add(taken(connections, members), is_new[members], volumes, batch.features, places)
            case.add_verdicts(batch.features, places, taken(verdicts.probabilities, members))
            filed.append((case, places))
        return filed

    def _parties_to(self, *threats: Threat) -> list[int]:
        """Those under which a running incident about one of these threats is filed."""
        running: list[Any] = [key for key, case in self.open_cases.cases.items() if case.is_incident]
        return [party for threat, party in running if threat in threats and party != CROWD]

    def _count(self, connections: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Whether each record is its flow's first, and the packets and bytes that it adds."""
        # Slots fit in 16 bits, and numpy sorts those by counting.
        slots, flows = connections["slot"].astype(np.min_scalar_type(MAX_FLOWS - 1)), connections["flow_id"]
        volumes = np.column_stack([connections[name] for name in VOLUMES])
        earlier_flows, earlier_volumes = self._counted_flows.take(slots), self._counted_volumes.take(slots, 0)
        order = slots.argsort(kind="stable")
        repeats = np.flatnonzero(np.diff(slots[order]) == 0)  # of a slot within this batch
        before, after = order[repeats], order[repeats + 1]
        earlier_flows[after], earlier_volumes[after] = flows[before], volumes.take(before, 0)
        self._counted_flows[slots], _whole_rows(self._counted_volumes)[slots] = flows, _whole_rows(volumes)
        is_new = earlier_flows != flows
        continued = np.flatnonzero(~is_new)
        volumes[continued] -= earlier_volumes.take(continued, 0)
        return is_new, volumes

    def _weigh(
        self, runs: Iterator[_Run], clocks: Rows, lessons: Rows, weights: NDArray[Any], classifier: Classifier
    ) -> dict[AttackCase, Rows]:
        """Add each record's weight to its case, and return each case's records."""
        members = defaultdict(list)
        for threat, party, run in sorted(runs, key=lambda entry: entry[2][0]):
            start = partial(AttackCase, threat, classifier, int(lessons[run[0]]))
            total = float(weights[run].sum())
            case = self.open_cases.open((threat, party), int(clocks[run[0]]), start, total)
            members[case].append(run)
            # One by one only until it is an incident, since evidence fades between them.
            for row in run:
                if case.is_incident:
                    break
                case.weigh(float(weights[row]), int(clocks[row]))
                total -= float(weights[row])
            case.weigh(max(total, 0), int(clocks[run[-1]]))
        return {case: np.concatenate(its_runs) for case, its_runs in members.items()}


def _whole_rows(matrix: NDArray[Any]) -> NDArray[np.void]:
    """Each row as one item, which numpy moves several times as fast."""
    return matrix.view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]


def _runs(clocks: Rows, parties: Rows, threats: Rows, lessons: Rows) -> Iterator[_Run]:
    """The records of each threat and party, split where they pause for long enough to close a case."""
    parties = parties + lessons * (threats >= Threat.TAUGHT.value)  # a case for each lesson
    rows = np.flatnonzero(threats != Threat.NONE.value)
    for group in grouped(mixed(parties[rows], threats[rows])):
        members = rows[group]
        threat, party = Threat(threats[members[0]]), int(parties[members[0]])
        memory, runs = LIMITS[threat].seconds * SECOND, [members]
        if clocks[members[-1]] - clocks[members[0]] > memory:
            runs = np.split(members, np.flatnonzero(np.diff(clocks[members]) > memory) + 1)
        for run in runs:
            yield threat, party, run


def _turned(heard: NDArray[Any], backwards: NDArray[np.bool_]) -> NDArray[Any]:
    """The connections, with source and target exchanged in those that are `backwards`."""
    if not backwards.any():
        return heard
    turned = heard.copy()
    for source_field in _PAIRED_FIELDS:
        target_field = source_field.replace("src", "dst")
        turned[source_field][backwards] = heard[target_field][backwards]
        turned[target_field][backwards] = heard[source_field][backwards]
    return turned
