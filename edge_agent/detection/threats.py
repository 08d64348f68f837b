"""Which sort of attack a record is evidence of, and how much it weighs."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.grouping import Rows, taken
from feature_extractor.records.batch import COLUMN_INDEX, RecordBatch
from feature_extractor.windows.live import LONGEST_REST
from models.lessons import Verdicts

Mask = NDArray[np.bool_]
Columns = Callable[[str], NDArray[np.float32]]


class Threat(IntEnum):
    """Each has cases of its own. The first five are the model's classes, in their order."""

    NONE = 0
    FLOOD = 1
    SCAN = 2
    GUESSING = 3
    ROOT_SHELL = 4
    PING_SWEEP = 5
    TAUGHT = 6  # flagged by an operator's lesson
    TAUGHT_FLOOD = 7


class Limit(NamedTuple):
    """So many flagged connections make an incident, if they come within about so many seconds."""

    connections: float
    seconds: int


# A flood must keep up a rate to do harm, while a scan or a guesser can take its time. What the network
# missed and had to be taught is often slower still. Half a connection allows for fading.
LIMITS = {
    Threat.FLOOD: Limit(30, 120),
    Threat.SCAN: Limit(7.5, 1800),
    Threat.GUESSING: Limit(2.5, 1800),
    Threat.ROOT_SHELL: Limit(2.5, 1800),
    Threat.PING_SWEEP: Limit(7.5, 1800),
    Threat.TAUGHT: Limit(7.5, 4 * 3600),
    Threat.TAUGHT_FLOOD: Limit(7.5, 4 * 3600),
}
_WEIGHTS = np.array([1 / LIMITS[threat].connections if threat else 0 for threat in Threat])
_FLOOD_PACKETS = 2000  # as much as a whole incident, for floods on one connection
_FULL_PACKET = 1500

VERSION_SCAN_PROTOCOLS = 4  # a web client may try three on one port: TLS, GET and OPTIONS
_SHORT_SCAN_PORTS = 10  # of one host in about 10 s; a monitor checks half as many
_FAILURES_BEFORE_SUCCESS = 2.5  # three, less what has faded
_SPREAD = 8  # ports or hosts in about 10 s, and the most probes that a scan sends to one of them
_LARGEST_PROBE = 200  # bytes; floods on random ports fill their packets
_COLUMNS_READ = (
    "land", "wrong_fragment", "root_shell", "is_tcp", "is_icmp", "sent_packets", "sent_bytes", "midstream",
    "reversed", "sent_reset", "login_accepted", "link_protocols", "names_scanner", "source_connections_15m",
    "source_service_connections_15m", "source_service_auth_failures_15m", "link_connections_10s",
    "source_hosts_10s", "pair_ports_10s", "refused", "link_rest",
)  # fmt: skip
_PLACES_READ = [COLUMN_INDEX[name] for name in _COLUMNS_READ]


def is_flood(threats: NDArray[Any]) -> Mask:
    return (threats == Threat.FLOOD.value) | (threats == Threat.TAUGHT_FLOOD.value)


def columns_of(batch: RecordBatch, rows: Rows) -> Columns:
    """Those that the functions below read. Each is a contiguous array, as a flood has thousands of rows."""
    span = batch.features[rows[0] : rows[-1] + 1]
    columns = taken(span.take(_PLACES_READ, axis=1, mode="wrap"), rows - rows[0]).T.copy()
    return dict(zip(_COLUMNS_READ, columns, strict=True)).__getitem__


def _is_version_probe(column: Columns) -> Mask:
    """A scanner tries many protocols on an unknown service. It gives itself away to a few known ones."""
    return (column("link_protocols") >= VERSION_SCAN_PROTOCOLS) | (column("names_scanner") > 0)


def _is_refused_among_many_ports(column: Columns) -> Mask:
    """A short scan by a busy host, whose ordinary traffic hides it from the model."""
    refused = column("refused") > 0
    if refused.any():
        refused &= (column("pair_ports_10s") >= _SHORT_SCAN_PORTS) & (column("link_rest") >= LONGEST_REST)
        refused &= (column("is_tcp") > 0) & (column("midstream") == 0)
    return refused


def _succeeds_after_failures(column: Columns) -> Mask:
    """An accepted login from a source whose logins to this service mostly fail."""
    accepted = column("login_accepted") > 0
    if accepted.any():
        failures = column("source_service_auth_failures_15m")
        accepted &= failures >= _FAILURES_BEFORE_SUCCESS
        accepted &= 2 * failures >= column("source_service_connections_15m")
    return accepted


def may_be_evidence(batch: RecordBatch, flagged: Mask) -> Mask:
    if flagged.all():  # as in a flood, where reading more columns would cost most
        return flagged
    column = batch.column
    is_probe = _is_version_probe(column) | _is_refused_among_many_ports(column)
    return flagged | is_probe | _succeeds_after_failures(column)


def _is_spread_thinly(column: Columns, by_scanner: Mask) -> Mask:
    """However fast, small packets that try each port or host only a few times are a scan and no flood."""
    is_spread = (column("pair_ports_10s") >= _SPREAD) | (column("source_hosts_10s") >= _SPREAD) | by_scanner
    is_thin = (column("link_connections_10s") < _SPREAD) & (column("sent_packets") < _SPREAD)
    is_small = column("sent_bytes") <= _LARGEST_PROBE * column("sent_packets")
    is_well_formed = column("land") + column("wrong_fragment") == 0
    return is_spread & is_thin & is_small & is_well_formed & (column("reversed") == 0)


def _is_bare_reset(column: Columns) -> Mask:
    """It draws no answer, so it is no probe. It is a refusal whose request the capture lacks."""
    return (column("midstream") > 0) & (column("sent_reset") > 0) & (column("sent_packets") == 1)


def threats_of(column: Columns, verdicts: Verdicts, by_scanner: Mask, on_victim: Mask) -> NDArray[np.intp]:
    """`by_scanner` and `on_victim` mark the records whose source or target is in a running incident."""
    threats = (1 + verdicts.probabilities[:, 1:].argmax(axis=1)) * verdicts.flagged
    taught = verdicts.taught
    threats[taught] = np.where(threats[taught] == Threat.FLOOD.value, Threat.TAUGHT_FLOOD, Threat.TAUGHT)
    threats[(threats == Threat.FLOOD.value) & _is_spread_thinly(column, by_scanner)] = Threat.SCAN
    # A source's only connection is no scan, and forged sources are endless.
    is_lone = (threats == Threat.SCAN.value) & (column("source_connections_15m") < 1.5)
    threats[is_lone] = np.where(on_victim[is_lone], Threat.FLOOD, Threat.NONE)
    threats[(threats == Threat.SCAN.value) & _is_bare_reset(column)] = Threat.NONE
    threats[(threats == Threat.SCAN.value) & (column("is_icmp") > 0)] = Threat.PING_SWEEP
    threats[~verdicts.flagged & _is_refused_among_many_ports(column)] = Threat.SCAN
    threats[_is_version_probe(column)] = Threat.SCAN
    threats[_succeeds_after_failures(column) & (threats != Threat.ROOT_SHELL.value)] = Threat.GUESSING
    return threats


def weights_of(
    column: Columns, threats: NDArray[Any], counts: Mask, volumes: NDArray[Any]
) -> NDArray[np.float64]:
    """A total of 1 makes an incident. A flow `counts` once, and each record adds its new `volumes`."""
    weights = counts * _WEIGHTS[threats]
    sent_packets, _, sent_bytes, _ = volumes.T
    packets = np.maximum(sent_packets, sent_bytes / _FULL_PACKET)  # a reassembled datagram was several
    is_land = (column("land") > 0) & (column("is_tcp") > 0)  # UDP services do talk to themselves
    is_malformed = is_land | (column("wrong_fragment") > 0)
    weights += is_flood(threats) * (is_malformed + packets / _FLOOD_PACKETS)
    weights += (threats == Threat.ROOT_SHELL.value) * column("root_shell")
    return weights + _is_version_probe(column)
