"""KDD's traffic windows, exactly: running counts over a log of the latest connections.

Connections are entered in the order of their first packets, but a moment later, when their outcome is
known. A later outcome amends the counts.
"""

from typing import Annotated

from feature_extractor.compiled.intrinsics import mix, prefetch
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import NONE, SECOND, Int8, Int16, Int32, Int64
from feature_extractor.compiled.table import Slot, Table, expect, expect_slot, find, insert, remove
from feature_extractor.flows import tcp
from feature_extractor.flows.flow import ORIGINATOR, RESPONDER, Flow
from feature_extractor.flows.table import MAX_FLOWS

LOG_LENGTH = (1 << 14) - 1
NO_ERROR, SYN_ERROR, REJECTION = 0, 1, 2
HOST, SERVICE, HOST_HISTORY, SERVICE_HISTORY, PORT_HISTORY = range(5)
_WINDOWS = 5
_MOST_CONNECTIONS = (511, 511, 255, 255, 255)
_FOREVER = 1 << 62
_OLDEST = (2 * SECOND, 2 * SECOND, _FOREVER, _FOREVER, _FOREVER)


class Group(Slot):
    """The connections that share a window's key, such as one host."""

    count: Int16
    syn_errors: Int16
    rejections: Int16
    distinct: Int16
    oldest: Int16
    newest: Int16


class Tally(Slot):
    """Those in a group that also share a value, such as one service."""

    count: Int32


class Groups(Table):
    buckets: Annotated[list[Int32], 2 * (LOG_LENGTH + 1)]
    slots: Annotated[list[Group], LOG_LENGTH + 1]


class Tallies(Table):
    buckets: Annotated[list[Int32], 2 * (LOG_LENGTH + 1)]
    slots: Annotated[list[Tally], LOG_LENGTH + 1]


class LogEntry:
    started: Int64
    group: Int16  # NONE once it has left the window
    tally: Int16
    next_in_group: Int16
    outcome: Int8


class Window:
    expired: Int64  # connections before this number have left
    groups: Groups
    tallies: Tallies
    log: Annotated[list[LogEntry], LOG_LENGTH]


class Neighbours:
    """One window as it stood at a connection's first packet."""

    count: Int16
    syn_errors: Int16
    rejections: Int16
    same: Int16
    distinct: Int16


class Entrant:
    number: Int64
    outcome: Int8
    neighbours: Annotated[list[Neighbours], _WINDOWS]


class KddWindows:
    entered: Int64
    entrants: Annotated[list[Entrant], MAX_FLOWS]  # by their flows' slots
    windows: Annotated[list[Window], _WINDOWS]


@kernel
def outcome(flow: Flow, ended: bool) -> int:
    """A connection that is open is an error only if it ends that way."""
    flag = tcp.flag(flow)
    if flag in (tcp.S0, tcp.SH) or (ended and flag in (tcp.S1, tcp.S2, tcp.S3)):
        return SYN_ERROR
    return REJECTION if flag in (tcp.REJ, tcp.RSTO, tcp.RSTR, tcp.RSTOS0) else NO_ERROR


@kernel
def _count_errors(counts: Group | Neighbours, kind: int, change: int) -> None:
    counts.syn_errors += change * (kind == SYN_ERROR)
    counts.rejections += change * (kind == REJECTION)


@kernel
def _leave(window: Window, position: int) -> None:
    """The entry must be the oldest of its group."""
    entry = window.log[position]
    group, tally = window.groups.slots[entry.group], window.tallies.slots[entry.tally]
    group.count -= 1
    group.oldest = entry.next_in_group
    _count_errors(group, entry.outcome + 0, -1)
    tally.count -= 1
    if tally.count == 0:
        group.distinct -= 1
        remove(window.tallies, entry.tally + 0)
    if group.count == 0:
        remove(window.groups, entry.group + 0)
    entry.group = NONE


@kernel
def _expire(window: Window, number: int, before: int) -> None:
    while window.expired < number:
        position = window.expired % LOG_LENGTH
        entry = window.log[position]
        if entry.started >= before and number - window.expired < LOG_LENGTH:
            return
        if entry.group != NONE:
            _leave(window, position)
        window.expired += 1


@kernel
def _expect_expiry(window: Window) -> None:
    soon = window.log[(window.expired + 8) % LOG_LENGTH]
    sooner = window.log[(window.expired + 4) % LOG_LENGTH]
    prefetch(window.groups.slots, soon.group)
    prefetch(window.tallies.slots, soon.tally)
    expect(window.groups, window.groups.slots[sooner.group].key)
    expect(window.tallies, window.tallies.slots[sooner.tally].key)


@kernel
def _join(window: Window, entrant: Entrant, started: int, kind: int, key: int, value_key: int) -> None:
    _expire(window, entrant.number, started - _OLDEST[kind])
    position = entrant.number % LOG_LENGTH
    entry = window.log[position]
    entry.group = find(window.groups, key) or insert(window.groups, key)
    entry.tally = find(window.tallies, value_key) or insert(window.tallies, value_key)
    entry.started, entry.outcome = started, entrant.outcome
    group, tally = window.groups.slots[entry.group], window.tallies.slots[entry.tally]
    if group.count:
        window.log[group.newest].next_in_group = position
    else:
        group.oldest = position
    group.newest = position
    group.count += 1
    group.distinct += tally.count == 0
    tally.count += 1
    _count_errors(group, entry.outcome + 0, 1)
    if group.count > _MOST_CONNECTIONS[kind]:
        _leave(window, group.oldest + 0)
    seen = entrant.neighbours[kind]
    seen.count, seen.syn_errors, seen.rejections = group.count, group.syn_errors, group.rejections
    seen.same, seen.distinct = tally.count, group.distinct


@kernel
def enter(kdd: KddWindows, secret: int, flow: Flow, slot: int, ended: bool) -> None:
    entrant, flow.in_kdd_windows = kdd.entrants[slot], True
    originator, responder = flow.ends[ORIGINATOR], flow.ends[RESPONDER]
    source = mix(secret, originator.address.high, originator.address.low)
    host = mix(secret, responder.address.high, responder.address.low)
    service = mix(secret, flow.service + 0, flow.protocol + 0)
    host_service = mix(secret, host, service)
    keys = (host, service, host, host_service, host)
    port = mix(secret, host, originator.port + (1 << 16))
    value_keys = (host_service, host_service, host_service, mix(secret, host_service, source), port)
    for kind in range(_WINDOWS):
        expect(kdd.windows[kind].groups, keys[kind])
        expect(kdd.windows[kind].tallies, value_keys[kind])
        _expect_expiry(kdd.windows[kind])
    for kind in range(_WINDOWS):
        expect_slot(kdd.windows[kind].groups, keys[kind])
        expect_slot(kdd.windows[kind].tallies, value_keys[kind])
    entrant.number, entrant.outcome = kdd.entered, outcome(flow, ended)
    kdd.entered += 1
    for kind in range(_WINDOWS):
        _join(kdd.windows[kind], entrant, flow.started, kind, keys[kind], value_keys[kind])


@kernel
def amend(kdd: KddWindows, flow: Flow, slot: int, ended: bool) -> None:
    if not flow.in_kdd_windows:
        return
    entrant = kdd.entrants[slot]
    prefetch(kdd.entrants, flow.newer + 0)
    old, new = entrant.outcome + 0, outcome(flow, ended)
    if old == new:
        return
    entrant.outcome = new
    for kind in range(_WINDOWS):
        _count_errors(entrant.neighbours[kind], old, -1)
        _count_errors(entrant.neighbours[kind], new, 1)
        window = kdd.windows[kind]
        entry = window.log[entrant.number % LOG_LENGTH]
        if entrant.number >= window.expired and entry.group != NONE:
            entry.outcome = new
            _count_errors(window.groups.slots[entry.group], old, -1)
            _count_errors(window.groups.slots[entry.group], new, 1)
