"""Rules for attacks that open no connection: neighbour sweeps, IP protocol scans and DHCP exhaustion."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.attack_kinds import counted, source_of, target_of
from edge_agent.detection.case import Case, Finding
from edge_agent.detection.grouping import distinct, fingerprints, grouped, joined, mixed, where
from edge_agent.detection.open_cases import OpenCases
from edge_agent.detection.traffic_counts import VOLUMES, Distinct
from feature_extractor.compiled.layout import SECOND, allocate
from feature_extractor.protocols.announcements import Announcement
from feature_extractor.records.batch import RecordBatch
from feature_extractor.records.events import Event
from federation.protocol.techniques import Technique

Events = NDArray[Any]

_SILENT_ADDRESSES = 40  # beyond the number that answered; a /26 has 62
_PROTOCOLS = 12  # a router may speak eight: OSPF, PIM, IGMP, VRRP, RSVP, GRE, ESP and SCTP
_MADE_UP_STATIONS = 50  # half of a small pool
_MEMORY = 1800
_ANSWER_WAIT = 3 * SECOND  # Linux asks three times, a second apart
_RETRY_WAIT = 20 * SECOND  # a DHCP client asks again after 4 s, then 8 s (RFC 2131, 4.1)
_RETRY_GAP = 2 * SECOND
_MOST_WAITING = 8192
_MOST_SOURCES = 64  # in one batch, the busiest first: forged sources must not be able to stall the sensor
_HEARD_PLACES = 1 << 18


class SpreadCase(Case):
    """Counts the distinct things that a party tries, of which `needed` make an incident."""

    def __init__(self, needed: int, describe: Callable[["SpreadCase"], Finding]) -> None:
        super().__init__(_MEMORY)
        self.tried, self._excused = Distinct(), Distinct()
        self._needed, self._describe = needed, describe
        self._untallied: deque[Events] = deque(maxlen=4 * needed)  # few cases ever become incidents

    def add(self, events: Events, things: NDArray[np.int64]) -> None:
        news = _newly_seen(self.tried, things)
        self.weigh(news / self._needed, int(events["clock"][-1]))
        if not self.is_incident:
            if news:
                self._untallied.append(events[: self._needed].copy())
            return
        events = joined(*self._untallied, events)
        self._untallied.clear()
        volumes = np.zeros((1, len(VOLUMES)), np.int64)
        volumes[0, 0] = events["count"].sum()
        self.tally.add(events, np.ones(len(events), bool), volumes)

    def excuse(self, things: NDArray[np.int64]) -> None:
        """Each of these outweighs one that was tried."""
        self.weight.value -= _newly_seen(self._excused, things) / self._needed
        self.weight.value = max(self.weight.value, -1)

    def finding(self) -> Finding:
        return self._describe(self)


def _newly_seen(seen: Distinct, things: NDArray[np.int64]) -> int:
    before = len(seen)
    seen.add(things)
    return len(seen) - before


def _neighbour_sweep(case: SpreadCase) -> Finding:
    method = "Neighbour" if case.tally.example["protocol"] else "ARP"
    summary = f"{method} sweep by {source_of(case.tally)}: {case.tried} addresses asked for in vain"
    evidence = {"silent_addresses": float(len(case.tried))}
    return Finding("probe", "arp-sweep", summary, "medium", Technique.HOST_DISCOVERY, 1.0, evidence)


def _protocol_scan(case: SpreadCase) -> Finding:
    summary = f"Scan of {counted(case.tried, 'IP protocol')} on {target_of(case.tally)}"
    evidence = {"ip_protocols": float(len(case.tried))}
    return Finding("probe", "protocol-scan", summary, "medium", Technique.SERVICE_DISCOVERY, 1.0, evidence)


def _dhcp_exhaustion(case: SpreadCase) -> Finding:
    summary = f"DHCP exhaustion: addresses asked for by {case.tried} stations that seem not to exist"
    evidence = {"made_up_stations": float(len(case.tried))}
    return Finding("dos", "dhcp-exhaustion", summary, "high", Technique.SERVICE_EXHAUSTION, 1.0, evidence)


class _Heard:
    """The addresses and stations that have shown a sign of life, as one mark each in a fixed table."""

    def __init__(self) -> None:
        self._marks, self._marked = np.zeros(_HEARD_PLACES, bool), 0

    def add(self, things: NDArray[np.int64]) -> None:
        places = self._places(things)
        self._marked += len(distinct(places[~self._marks[places]]))
        if self._marked > _HEARD_PLACES // 4:  # forged senders would otherwise vouch for every address
            self._marks[:], self._marked = False, len(places)
        self._marks[places] = True

    def has(self, things: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._marks[self._places(things)]

    @staticmethod
    def _places(things: NDArray[np.int64]) -> NDArray[np.int64]:
        return things >> 32 & _HEARD_PLACES - 1


class LinkAttacks:
    def __init__(self, open_cases: OpenCases[Any]) -> None:
        self._open_cases, self._heard = open_cases, _Heard()
        # Questions wait here for a sign that whoever asked, or was asked for, exists.
        self._queries = self._leases = allocate(Event, 0)

    def examine(self, batch: RecordBatch) -> None:
        events = batch.announcements
        if len(events):
            self._note(events)
        if len(self._queries) or len(self._leases):
            self._hear(batch.connections)
            self._queries = self._settle(self._queries, batch, _ANSWER_WAIT, self._judge_queries)
            self._leases = self._settle(self._leases, batch, _RETRY_WAIT, self._judge_leases)

    def _note(self, events: Events) -> None:
        kinds = events["kind"]
        if len(bindings := where(events, kinds == Announcement.BINDING.value)):
            self._heard.add(np.append(fingerprints(bindings["src"]), _stations(bindings["subject"])))
        if len(queries := where(events, kinds == Announcement.NEIGHBOUR_QUERY.value)):
            self._queries = joined(self._queries, queries)
        is_lease = (kinds == Announcement.DHCP_DISCOVER.value) | (kinds == Announcement.DHCP_REQUEST.value)
        if is_lease.any():
            self._leases = joined(self._leases, where(events, is_lease))
        if len(others := where(events, kinds == Announcement.OTHER_PROTOCOL.value)):
            for party, rows in _busiest(fingerprints(others["src"])):
                sent = others.take(rows)
                case = self._open("protocol-scan", party, sent, _PROTOCOLS, _protocol_scan)
                case.add(sent, mixed(sent["subject"], 0))

    def _hear(self, connections: NDArray[Any]) -> None:
        """A sensor often sees the question and not the answer, but then it may see the host talk."""
        answered = connections["dst_packets"] > 0
        self._heard.add(
            np.append(fingerprints(connections["src"]), fingerprints(connections["dst"])[answered])
        )

    @staticmethod
    def _settle(
        waiting: Events, batch: RecordBatch, wait: int, judge: Callable[[Events, Events], None]
    ) -> Events:
        """Judge those that have waited long enough, and return the rest."""
        is_due = batch.ends_capture | (waiting["clock"] <= batch.clock - wait)
        is_due[:-_MOST_WAITING] = True
        if is_due.any():
            judge(where(waiting, is_due), waiting)
        return where(waiting, ~is_due)

    def _judge_queries(self, queries: Events, _: Events) -> None:
        """A head-end also asks for hundreds of addresses, but most of them exist."""
        addresses = fingerprints(queries["dst"])
        exists = self._heard.has(addresses)
        for party, rows in _busiest(queries["subject"]):
            silent = rows[~exists[rows]]
            in_vain = queries.take(silent)
            case = self._open_cases.current(("arp-sweep", party), int(queries["clock"][rows[0]]))
            if len(silent):
                case = self._open("arp-sweep", party, in_vain, _SILENT_ADDRESSES, _neighbour_sweep)
            if case:
                case.excuse(addresses[rows[exists[rows]]])
                if len(silent):
                    case.add(in_vain, addresses[silent])

    def _judge_leases(self, requests: Events, waiting: Events) -> None:
        """After a power cut, hundreds of real stations ask at once. But they take a lease, or ask again."""
        order = waiting["subject"].argsort(kind="stable")
        stations, clocks = _stations(waiting["subject"][order]), waiting["clock"][order]
        asks_again = (stations[1:] == stations[:-1]) & (np.diff(clocks) >= _RETRY_GAP)
        self._heard.add(stations[1:][asks_again])
        for_itself = (waiting["agent"] == waiting["subject"]) | (waiting["agent"] == 0)
        takes_lease = for_itself & (waiting["kind"] == Announcement.DHCP_REQUEST.value)
        self._heard.add(_stations(waiting["subject"][takes_lease]))
        made_up = where(requests, ~self._heard.has(_stations(requests["subject"])))
        for network, rows in _busiest(made_up["detail"]):
            asked = made_up.take(rows)
            case = self._open("dhcp-exhaustion", network, asked, _MADE_UP_STATIONS, _dhcp_exhaustion)
            case.add(asked, _stations(asked["subject"]))

    def _open(
        self, kind: str, party: int, events: Events, needed: int, describe: Callable[[SpreadCase], Finding]
    ) -> SpreadCase:
        start, clock = partial(SpreadCase, needed, describe), int(events["clock"][0])
        case: SpreadCase = self._open_cases.open((kind, party), clock, start, len(events) / needed)
        return case


def _stations(hardware_addresses: NDArray[np.int64]) -> NDArray[np.int64]:
    return mixed(hardware_addresses, 1)


def _busiest(parties: NDArray[np.int64]) -> list[tuple[int, NDArray[np.intp]]]:
    groups = sorted(grouped(parties), key=len, reverse=True)[:_MOST_SOURCES]
    return [(int(parties[rows[0]]), rows) for rows in groups]
