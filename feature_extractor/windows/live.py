"""What each source, target, pair and service has done lately, as counts that fade with time.

A link is one source, target and port. Distinct peers are counted exactly: each adds what has faded of
its last visit. Unlike KDD's windows, these are read at the snapshot, so the first probes of a scan are
judged knowing what followed them.

Fading every count at every touch would be slow. Instead the unit grows with time, and counts are
rescaled only once an era. Updates wait briefly in a queue, while their slots are fetched into the cache.
"""

import math
from typing import Annotated, Any

import numpy as np

from feature_extractor.columns import SCOPES, SPANS, Features
from feature_extractor.compiled.intrinsics import accumulate, clear, mix, prefetch, scale
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Float32, Int8, Int32, Int64
from feature_extractor.compiled.table import Cache, CacheSlot, admit, expect, expect_slot, find_at, keep
from feature_extractor.content.greetings import count_families
from feature_extractor.decode.packet import is_icmp
from feature_extractor.flows import outcome
from feature_extractor.flows.flow import RESPONDER, Flow, actor, peer
from feature_extractor.flows.table import MAX_FLOWS

MAX_ACTIVITIES = 1 << 18
LONGEST_REST = 86400
SOURCE, SOURCE_SERVICE, TARGET, TARGET_SERVICE, PAIR, LINK = range(len(SCOPES))
_SPAN_COUNT = len(SPANS)
_RATES = tuple(1 / (seconds * SECOND) for seconds in SPANS.values())
_ERA_BITS = 37  # 137 s, in which the shortest span's unit grows a millionfold
_FADED_AWAY = 30.0  # time constants; smaller counts would be slow subnormal numbers
_QUEUE_LENGTH = 8
_VISIT = -1
_GREETINGS_KEPT = SPANS["15m"]  # seconds for which a link may rest
# Whose visits a scope counts distinct ones of.
_BREADTH_OF = (PAIR, LINK, PAIR, LINK, LINK)

single: Any = np.float32
_ZERO, _ONE, _TOO_FEW = single(0), single(1), single(1e-4)


class Counts:
    connections: Float32
    breadth: Float32
    settled: Float32
    failed: Float32
    served: Float32
    open: Float32
    packets: Float32
    auth_failures: Float32


class Activity(CacheSlot):
    proven: Bool  # has ever carried data both ways
    greetings: Int8  # a bit for each family of protocols that a link's connections have begun with
    era: Int32
    last_visit: Int64
    counts: Annotated[list[Counts], _SPAN_COUNT]


class Update:
    now: Int64
    flow: Int32  # its slot
    row: Int32  # the record that waits for the windows, or _VISIT for a flow's first packet
    proves_link: Bool
    greeting: Int8
    keys: Annotated[list[Int64], len(SCOPES)]
    likely_slots: Annotated[list[Int32], len(SCOPES)]
    units: Annotated[list[Float32], _SPAN_COUNT]
    changes: Annotated[list[Counts], _SPAN_COUNT]


class LinkHistory:
    """As it stood at a flow's first packet."""

    proven: Bool
    rest: Int32  # seconds since the previous connection


class LiveWindows(Cache):
    queued: Int64
    applied: Int64
    updates: Annotated[list[Update], _QUEUE_LENGTH]
    histories: Annotated[list[LinkHistory], MAX_FLOWS]
    buckets: Annotated[list[Int32], 2 * MAX_ACTIVITIES]
    slots: Annotated[list[Activity], MAX_ACTIVITIES]


@kernel
def _unit(then: int, now: int, span: int) -> float:
    """What one event at `then` counts as in the era of `now`."""
    exponent = (then - (now >> _ERA_BITS << _ERA_BITS)) * _RATES[span]
    return math.exp(single(exponent)) if exponent > -_FADED_AWAY else _ZERO


@rare_kernel
def _renewed(live: LiveWindows, update: Update, scope: int) -> Activity:
    key, era = update.keys[scope], update.now >> _ERA_BITS
    index = find_at(live, key, update.likely_slots[scope] + 0)
    if index == NONE:
        activity = live.slots[admit(live, key)]
        activity.era = era
        return activity
    if update.row == _VISIT:
        keep(live, index)
    activity = live.slots[index]
    if activity.era < era:
        for span in range(_SPAN_COUNT):
            scale(activity.counts[span], _unit(activity.era + 0 << _ERA_BITS, update.now, span))
        activity.era = era
    return activity


@kernel
def _activity(live: LiveWindows, update: Update, scope: int) -> Activity:
    activity = live.slots[update.likely_slots[scope]]
    if (
        activity.key == update.keys[scope]
        and activity.found_again
        and activity.era == update.now >> _ERA_BITS
    ):
        return activity
    return _renewed(live, update, scope)


@kernel
def _novelty(activity: Activity, update: Update, span: int) -> float:
    return update.units[span] - (_unit(activity.last_visit, update.now, span) if activity.regular else _ZERO)


@kernel
def _visit(live: LiveWindows, update: Update) -> None:
    link, history = _activity(live, update, LINK), live.histories[update.flow]
    history.proven = link.proven
    history.rest = (
        min((update.now - link.last_visit) // SECOND, LONGEST_REST) if link.regular else LONGEST_REST
    )
    if history.rest > _GREETINGS_KEPT:
        link.greetings = 0
    new_link = new_pair = _novelty(link, update, 0), _novelty(link, update, 1)
    link.last_visit = update.now
    for span in range(_SPAN_COUNT):
        link.counts[span].connections += update.units[span]
    for scope in range(PAIR, -1, -1):
        activity = _activity(live, update, scope)
        if scope == PAIR:
            new_pair = _novelty(activity, update, 0), _novelty(activity, update, 1)
            activity.last_visit = update.now
        for span in range(_SPAN_COUNT):
            activity.counts[span].connections += update.units[span]
            activity.counts[span].breadth += new_pair[span] if _BREADTH_OF[scope] == PAIR else new_link[span]


@kernel
def _amend_and_read(live: LiveWindows, update: Update, features: Features) -> None:
    history, inverse_units = live.histories[update.flow], (_ONE / update.units[0], _ONE / update.units[1])
    features.connection.link_proven, features.connection.link_rest = history.proven, history.rest
    for scope in range(LINK + 1):
        activity = _activity(live, update, scope)
        for span in range(_SPAN_COUNT):
            counts, per_unit = activity.counts[span], inverse_units[span]
            accumulate(counts, update.changes[span])
            window = features.windows[scope * _SPAN_COUNT + span]
            window.connections, window.packets = counts.connections * per_unit, counts.packets * per_unit
            window.auth_failures = counts.auth_failures * per_unit
            if counts.settled * per_unit > _TOO_FEW:
                window.failed_share = min(counts.failed / counts.settled, _ONE)
                window.served_share = min(counts.served / counts.settled, _ONE)
                window.open_share = min(counts.open / counts.settled, _ONE)
            if scope != LINK:
                features.breadths[scope * _SPAN_COUNT + span] = counts.breadth * per_unit
        if scope == LINK:
            activity.proven |= update.proves_link
            activity.greetings |= update.greeting
            if activity.greetings:
                features.connection.link_protocols = count_families(activity.greetings + 0)


@kernel
def catch_up(live: LiveWindows, rows: list[Features], leave: int) -> None:
    """Apply the oldest updates until only `leave` wait. Records are complete once none does."""
    while live.queued - live.applied > leave:
        update = live.updates[live.applied & (_QUEUE_LENGTH - 1)]
        live.applied += 1
        if update.row == _VISIT:
            _visit(live, update)
        else:
            _amend_and_read(live, update, rows[update.row])


@kernel
def _queue(live: LiveWindows, secret: int, flow: Flow, slot: int, now: int, rows: list[Features]) -> Update:
    catch_up(live, rows, _QUEUE_LENGTH - 1)
    halfway = live.updates[(live.queued + _QUEUE_LENGTH // 2) & (_QUEUE_LENGTH - 1)]
    for scope in range(LINK + 1):
        halfway.likely_slots[scope] = expect_slot(live, halfway.keys[scope])
    update = live.updates[live.queued & (_QUEUE_LENGTH - 1)]
    live.queued += 1
    source = mix(secret, actor(flow).address.high, actor(flow).address.low)
    target = mix(secret + 1, peer(flow).address.high, peer(flow).address.low)
    icmp = is_icmp(flow.protocol + 0)
    service = (actor(flow).port if icmp else flow.ends[RESPONDER].port) << 8 | flow.protocol
    port = service if icmp else peer(flow).port << 8 | flow.protocol
    keys = update.keys
    keys[SOURCE], keys[SOURCE_SERVICE] = source, mix(secret, source, service)
    keys[TARGET], keys[TARGET_SERVICE] = target, mix(secret, target, service)
    keys[PAIR] = mix(secret, source, target)
    keys[LINK] = mix(secret, keys[PAIR], port)
    for scope in range(LINK + 1):
        expect(live, keys[scope])
    prefetch(live.histories, slot)
    update.now, update.flow, update.row = now, slot, _VISIT
    for span in range(_SPAN_COUNT):
        update.units[span] = _unit(now, now, span)
    return update


@kernel
def enter(live: LiveWindows, secret: int, flow: Flow, slot: int, now: int, rows: list[Features]) -> None:
    _queue(live, secret, flow, slot, now, rows)


@kernel
def amend_and_read(
    live: LiveWindows, secret: int, flow: Flow, slot: int, now: int, rows: list[Features], row: int
) -> None:
    """Count what the flow has done since its last snapshot. `catch_up` writes the windows to `rows[row]`."""
    update, told = _queue(live, secret, flow, slot, now, rows), flow.counted
    failed, served, is_open = not outcome.is_accepted(flow), outcome.is_served(flow), outcome.is_open(flow)
    auth_failures = outcome.auth_failures(flow)
    update.row, update.greeting = row, flow.greeting
    update.proves_link = served or flow.icmp_replies > 0
    for span in range(_SPAN_COUNT):
        change, weight = update.changes[span], _unit(flow.started, now, span)
        clear(change)
        change.settled = weight * (1 - told.settled)
        change.failed = weight * failed - weight * told.failed
        change.served = weight * served - weight * told.served
        change.open = weight * is_open - weight * told.open
        change.packets = update.units[span] * (actor(flow).packets - told.packets)
        change.auth_failures = update.units[span] * (auth_failures - told.auth_failures)
    told.settled, told.failed, told.served, told.open = True, failed, served, is_open
    told.packets, told.auth_failures = actor(flow).packets, auth_failures
