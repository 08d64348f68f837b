"""What each source, target, pair and service has done lately, as counts that fade with time.

A link is one source, target and port. Distinct peers are counted exactly: each adds what has faded of
its last visit. Unlike KDD's windows, these are read at the snapshot, so the first probes of a scan are
judged knowing what followed them.
"""

import math
from typing import Annotated

from feature_extractor.columns import SCOPES, SPANS, Features
from feature_extractor.compiled.intrinsics import mix
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Float32, Int32, Int64
from feature_extractor.compiled.table import Memory, RecalledSlot, expect, expect_slot, find, recall
from feature_extractor.decode.packet import is_icmp
from feature_extractor.flows import outcome
from feature_extractor.flows.flow import RESPONDER, Flow, actor, peer

MAX_ACTIVITIES = 1 << 18
LONGEST_REST = 86400
SOURCE, SOURCE_SERVICE, TARGET, TARGET_SERVICE, PAIR, LINK = range(len(SCOPES))
_SPAN_COUNT = len(SPANS)
_RATES = tuple(1 / (seconds * SECOND) for seconds in SPANS.values())
_FADED_AWAY = 30.0  # time constants; smaller counts would be slow subnormal numbers
# Whose visits a scope counts distinct ones of.
_BREADTH_OF = (PAIR, LINK, PAIR, LINK, LINK)


class Counts:
    connections: Float32
    breadth: Float32
    settled: Float32
    failed: Float32
    served: Float32
    open: Float32
    packets: Float32
    auth_failures: Float32


class Activity(RecalledSlot):
    proven: Bool  # has ever carried data both ways
    faded_to: Int64
    last_visit: Int64
    counts: Annotated[list[Counts], _SPAN_COUNT]


class LiveWindows(Memory):
    current: Annotated[list[Int32], len(SCOPES)]
    buckets: Annotated[list[Int32], 2 * MAX_ACTIVITIES]
    slots: Annotated[list[Activity], MAX_ACTIVITIES]


@kernel
def _left_after(elapsed: int, span: int) -> float:
    exponent = elapsed * _RATES[span]
    return math.exp(-exponent) if exponent < _FADED_AWAY else 0.0


@kernel
def _faded(count: float, factor: float) -> float:
    return count * factor if count > 1e-6 else 0.0


@kernel
def _fade(activity: Activity, now: int) -> None:
    if now <= activity.faded_to:
        return
    for span in range(_SPAN_COUNT):
        counts, left = activity.counts[span], _left_after(now - activity.faded_to, span)
        counts.connections, counts.breadth = _faded(counts.connections, left), _faded(counts.breadth, left)
        counts.settled, counts.failed = _faded(counts.settled, left), _faded(counts.failed, left)
        counts.served, counts.open = _faded(counts.served, left), _faded(counts.open, left)
        counts.packets, counts.auth_failures = (
            _faded(counts.packets, left),
            _faded(counts.auth_failures, left),
        )
    activity.faded_to = now


@kernel
def _locate(live: LiveWindows, secret: int, flow: Flow, now: int, is_visit: bool) -> None:
    """Point `current` at this flow's activity in each scope, faded to `now`."""
    source = mix(secret, actor(flow).address.high, actor(flow).address.low)
    target = mix(secret + 1, peer(flow).address.high, peer(flow).address.low)
    icmp = is_icmp(flow.protocol + 0)
    service = (actor(flow).port if icmp else flow.ends[RESPONDER].port) << 8 | flow.protocol
    port = service if icmp else peer(flow).port << 8 | flow.protocol
    pair = mix(secret, source, target)
    keys = (
        source,
        mix(secret, source, service),
        target,
        mix(secret, target, service),
        pair,
        mix(secret, pair, port),
    )
    for key in keys:
        expect(live, key)
    for key in keys:
        expect_slot(live, key)
    for scope in range(len(keys)):
        index = NONE if is_visit else find(live, keys[scope])
        live.current[scope] = index or recall(live, keys[scope])
        _fade(live.slots[live.current[scope]], now)


@kernel
def enter(live: LiveWindows, secret: int, flow: Flow, now: int) -> None:
    _locate(live, secret, flow, now, True)
    pair, link = live.slots[live.current[PAIR]], live.slots[live.current[LINK]]
    flow.link_proven = link.proven
    flow.link_rest = min((now - link.last_visit) // SECOND, LONGEST_REST) if link.regular else LONGEST_REST
    for span in range(_SPAN_COUNT):
        new_pair = 1.0 - _left_after(now - pair.last_visit, span) if pair.regular else 1.0
        new_link = 1.0 - _left_after(now - link.last_visit, span) if link.regular else 1.0
        for scope in range(LINK + 1):
            counts = live.slots[live.current[scope]].counts[span]
            counts.connections += 1
            if scope != LINK:
                counts.breadth += new_pair if _BREADTH_OF[scope] == PAIR else new_link
    pair.last_visit = link.last_visit = now


@kernel
def _amend(live: LiveWindows, flow: Flow, now: int) -> None:
    told, failed = flow.counted, not outcome.is_accepted(flow)
    served, is_open, auth_failures = (
        outcome.is_served(flow),
        outcome.is_open(flow),
        outcome.auth_failures(flow),
    )
    for span in range(_SPAN_COUNT):
        weight = _left_after(now - flow.started, span)
        for scope in range(LINK + 1):
            counts = live.slots[live.current[scope]].counts[span]
            counts.settled += weight * (1 - told.settled)
            counts.failed += weight * failed - weight * told.failed
            counts.served += weight * served - weight * told.served
            counts.open += weight * is_open - weight * told.open
            counts.packets += actor(flow).packets - told.packets
            counts.auth_failures += auth_failures - told.auth_failures
    told.settled, told.failed, told.served, told.open = True, failed, served, is_open
    told.packets, told.auth_failures = actor(flow).packets, auth_failures
    live.slots[live.current[LINK]].proven |= served or flow.icmp_replies > 0


@kernel
def _share(part: float, whole: float) -> float:
    return min(max(part / whole, 0.0), 1.0) if whole > 1e-4 else 0.0


@kernel
def amend_and_read(live: LiveWindows, secret: int, flow: Flow, now: int, features: Features) -> None:
    _locate(live, secret, flow, now, False)
    _amend(live, flow, now)
    for scope in range(LINK + 1):
        for span in range(_SPAN_COUNT):
            counts = live.slots[live.current[scope]].counts[span]
            window = features.windows[scope * _SPAN_COUNT + span]
            window.connections, window.packets = counts.connections, counts.packets
            window.auth_failures = max(counts.auth_failures, 0.0)
            window.failed_share = _share(counts.failed, counts.settled)
            window.served_share = _share(counts.served, counts.settled)
            window.open_share = _share(counts.open, counts.settled)
            if scope != LINK:
                features.breadths[scope * _SPAN_COUNT + span] = counts.breadth
