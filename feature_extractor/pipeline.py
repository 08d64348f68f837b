"""The compiled path from a batch of frames to records: decode, track, time out, report."""

from enum import IntEnum
from typing import Annotated

from feature_extractor.capture.frames import NO_TIME, FrameBatch
from feature_extractor.columns import Features
from feature_extractor.compiled.intrinsics import clear, member, prefetch
from feature_extractor.compiled.jit import Entry, hot_kernel, kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bool, Bytes, Int64
from feature_extractor.compiled.table import expect_slot, is_full, unlist
from feature_extractor.content import greetings, stream
from feature_extractor.content.signs import Dialect
from feature_extractor.decode import fragments
from feature_extractor.decode.guard import decode_or_skip
from feature_extractor.decode.packet import ICMPV6, SYN, TCP, Layer, Packet, Skip, is_icmp
from feature_extractor.decode.wiring import after_ip_protocol, after_link_type
from feature_extractor.flows import icmp, table
from feature_extractor.flows.clock import Clock, advance, epoch, is_stray
from feature_extractor.flows.flow import ORIGINATOR, Ending, Flow
from feature_extractor.flows.table import FlowTable, Wait
from feature_extractor.protocols import announcements, framing, log
from feature_extractor.protocols.session import UNREAD
from feature_extractor.records import snapshot
from feature_extractor.records.events import BATCH_EVENTS, Events
from feature_extractor.windows import kdd, live

BATCH_RECORDS = 8192
# Frames are decoded in runs, so that their flows can be on the way from memory before they are needed.
_RUN, _FETCH_AHEAD = 64, 4


class Stop(IntEnum):
    FRAMES_USED_UP = 0
    RECORDS_FULL = 1


class Totals:
    read: Int64
    used: Int64
    evicted: Int64
    skipped: Annotated[list[Int64], len(Skip)]


class Records:
    count: Int64
    connections: Annotated[list[snapshot.Connection], BATCH_RECORDS]
    features: Annotated[list[Features], BATCH_RECORDS]


class Pipeline:
    final_only: Bool  # one record for each connection, when it is over, and no live windows
    kdd_windows: Bool
    in_hand: Int64  # the flow being worked on, which a fault will cost, or NONE
    clock: Clock
    totals: Totals
    run: Annotated[list[Packet], _RUN]
    datagram: Packet
    scratch: Packet
    reassembled: Annotated[Bytes, fragments.HEAD_SIZE]
    announcements: Events
    flows: FlowTable
    fragments: fragments.Fragments
    streams: stream.Streams
    kdd: kdd.KddWindows
    live: live.LiveWindows


@kernel
def _look_at(state: Pipeline, records: Records, index: int, ending: Ending, now: int) -> None:
    """Bring the windows up to date with a flow, and write its record if one is owed."""
    flow, ended = state.flows.slots[index], ending != Ending.NOT_YET
    if ended or not table.is_resting(flow):
        stream.settle(state.streams, flow, ended)
    if flow.queue != Wait.NEW:
        kdd.amend(state.kdd, flow, index, ended)
    elif state.kdd_windows:
        kdd.enter(state.kdd, state.flows.secret, flow, index, ended)
    if not (ended if state.final_only else not table.is_resting(flow)):
        return
    row = records.count
    connection, features = records.connections[row], records.features[row]
    records.count += 1
    prefetch(records.connections, row + 1)
    prefetch(records.features, row + 1)
    clear(connection)
    clear(features)
    connection.slot, connection.clock, connection.ending = index, now, ending
    snapshot.describe(connection, flow, ORIGINATOR if state.final_only else flow.first_sender + 0)
    snapshot.write_kdd(features.kdd, flow)
    if flow.in_kdd_windows:
        snapshot.write_traffic(features.kdd, state.kdd.entrants[index])
    snapshot.write_connection(features.connection, flow)
    snapshot.write_metering(features.metering, flow.session)
    if _uses_live_windows(state, flow):
        live.amend_and_read(state.live, state.flows.secret, flow, index, now, records.features, row)


@kernel
def _uses_live_windows(state: Pipeline, flow: Flow) -> bool:
    """An ICMP answer is part of the connection that asked, or a sweep's replies would look like a flood."""
    return not state.final_only and not flow.solicited


@kernel
def _end(state: Pipeline, records: Records, index: int, ending: Ending, now: int) -> None:
    state.in_hand = index
    _look_at(state, records, index, ending, now)
    table.discard(state.flows, index)
    state.in_hand = NONE


@kernel
def _run_timer(state: Pipeline, records: Records) -> None:
    index = state.in_hand = table.earliest(state.flows)
    flow = state.flows.slots[index]
    if index == NONE or flow.deadline > state.clock.now:
        return
    if table.is_resting(flow):
        _end(state, records, index, Ending.PORTS_REUSED if flow.superseded else Ending.TIMEOUT, flow.deadline)
    elif state.final_only or not table.postpone(state.flows, index):
        _look_at(state, records, index, Ending.NOT_YET, flow.deadline)
        table.rest(state.flows, index, flow.deadline)


@hot_kernel
def _track(state: Pipeline, records: Records, packet: Packet, data: Bytes) -> None:
    flows, now = state.flows, state.clock.now
    index, side, key = table.look_up(flows, packet)
    if index != NONE and table.is_superseded(flows.slots[index], side, packet):
        flows.slots[index].superseded = True
        unlist(flows, index)
        index = NONE
    is_new = index == NONE
    if is_new:
        if is_full(flows):
            victim = table.victim(flows)
            state.totals.evicted += flows.slots[victim].queue != Wait.CLOSED
            _end(state, records, victim, Ending.EVICTED, now)
        index = table.open_flow(flows, key, packet, now)
        side = flows.slots[index].first_sender + 0
        stream.begin(state.streams, flows.slots[index], index)
    state.in_hand = index
    flow, payload = flows.slots[index], data[packet.at : packet.end]
    state.streams.protocols.log.ts = packet.ts
    offset = table.count_packet(flows, index, side, packet, now)
    if is_icmp(packet.protocol):
        icmp.relate(flows, flow, is_new, packet, state.scratch, payload, now)
        if packet.protocol == ICMPV6 and flow.session.app_protocol != UNREAD:
            message = data[packet.icmp_at : packet.end]
            framing.read(state.streams.protocols, flow, side, message, max(packet.end - len(data), 0))
    elif packet.end > packet.at:
        greetings.note_greeting(flow, side, offset, payload)
        stream.receive(state.streams, flow, side, offset, packet.end - packet.at, payload)
    elif packet.tcp_flags & SYN and not state.final_only:
        framing.expect(state.streams.protocols, flow)
    if packet.protocol != TCP and not state.final_only:
        announcements.read_datagram(state.announcements, packet, payload, now)
    if is_new and _uses_live_windows(state, flow):
        live.enter(state.live, flows.secret, flow, index, now, records.features)


@hot_kernel
def _decode(state: Pipeline, packet: Packet, data: Bytes, layer: Layer) -> None:
    packet.layer = decode_or_skip(packet, state.scratch, data, layer)
    table.expect_packet(state.flows, packet)


@hot_kernel
def _admit(state: Pipeline, records: Records, packet: Packet, data: Bytes) -> None:
    totals, layer = state.totals, member(Layer, packet.layer)
    if layer == Layer.DECODED:
        totals.used += packet.frames
        _track(state, records, packet, data)
    elif layer == Layer.FRAGMENT:  # skipped until its datagram comes together
        totals.skipped[Skip.INCOMPLETE_FRAGMENT.value] += packet.frames
        fragments.hold(state.fragments, state.flows.secret, packet, data, state.clock.now)
    else:
        totals.skipped[packet.skip] += packet.frames
        if not state.final_only:
            announcements.read_skipped(state.announcements, packet, data[packet.at :], state.clock.now)


@rare_kernel
def _admit_datagram(state: Pipeline, records: Records, index: int) -> None:
    packet = state.datagram
    size = fragments.release(state.fragments, index, packet, state.reassembled)
    if size:
        state.totals.skipped[Skip.INCOMPLETE_FRAGMENT.value] -= packet.frames
        _decode(state, packet, state.reassembled[:size], after_ip_protocol(packet, packet.protocol))
        _admit(state, records, packet, state.reassembled[:size])


@kernel
def _fetch_flow(state: Pipeline, place: int) -> None:
    packet = state.run[place]
    packet.likely_slot = expect_slot(state.flows, packet.key)


@kernel
def _decode_run(state: Pipeline, batch: FrameBatch) -> None:
    for place in range(min(batch.count - batch.taken, _RUN)):
        frame, packet = batch.frames[batch.taken + place], state.run[place]
        clear(packet)
        packet.frames, packet.end = 1, frame.wire_size
        data = batch.data[frame.start : frame.start + frame.size]
        _decode(state, packet, data, after_link_type(packet, frame.link_type + 0))
    for place in range(_FETCH_AHEAD):
        _fetch_flow(state, place)


@kernel
def _admit_frame(state: Pipeline, records: Records, batch: FrameBatch, has_stray_time: bool) -> None:
    frame, place = batch.frames[batch.taken], batch.taken & (_RUN - 1)
    if place == 0:
        _decode_run(state, batch)
    _fetch_flow(state, (place + _FETCH_AHEAD) & (_RUN - 1))
    batch.taken += 1
    state.totals.read += 1
    is_timed = frame.ts != NO_TIME and (state.final_only or not has_stray_time)
    state.run[place].ts = frame.ts if is_timed else epoch(state.clock)
    _admit(state, records, state.run[place], batch.data[frame.start : frame.start + frame.size])


@rare_kernel
def _end_capture(state: Pipeline, records: Records) -> bool:
    """Take one step towards an empty table, and say whether it is empty."""
    flows, rows = state.flows, state.streams.protocols.log
    if state.fragments.size:
        _admit_datagram(state, records, state.fragments.waiting.oldest + 0)
    elif flows.size:
        index = flows.queues[Wait.NEW.value].oldest or table.earliest(flows)
        _end(state, records, index, Ending.END_OF_CAPTURE, state.clock.now)
    elif rows.requests.size:
        log.finish(rows, rows.requests.queue.oldest + 0)
    else:
        flows.secret += 2  # under other keys, nothing remembered so far is found again
        state.clock.running = False
        return True
    return False


@kernel
def _work(state: Pipeline, records: Records, batch: FrameBatch) -> Stop:
    """Timers fire in order, before any later packet."""
    rows = state.streams.protocols.log
    while records.count < BATCH_RECORDS and state.announcements.count < BATCH_EVENTS and log.has_room(rows):
        state.in_hand = NONE
        more_frames = batch.taken < batch.count
        ts = batch.frames[batch.taken].ts if more_frames else batch.idle_until or NO_TIME
        has_stray_time = more_frames and is_stray(state.clock, batch)
        if state.fragments.ready == NONE and ts != NO_TIME and not has_stray_time:
            advance(state.clock, ts)
        rows.now, rows.secret = state.clock.now, state.flows.secret
        datagram = fragments.next_due(state.fragments, state.clock.now)
        unanswered = log.overdue(rows)
        if unanswered != NONE:
            log.finish(rows, unanswered)
        elif state.flows.next_deadline <= state.clock.now:
            _run_timer(state, records)
        elif datagram != NONE:
            _admit_datagram(state, records, datagram)
        elif more_frames:
            _admit_frame(state, records, batch, has_stray_time)
        elif not batch.ends_capture or _end_capture(state, records):
            return Stop.FRAMES_USED_UP
    return Stop.RECORDS_FULL


@Entry
def process(state: Pipeline, batch: FrameBatch, records: Records) -> int:
    """Work through the batch, and return the `Stop`."""
    stop = _work(state, records, batch)
    state.in_hand = NONE
    live.catch_up(state.live, records.features, 0)
    return stop.value


@Entry
def recover(state: Pipeline, records: Records) -> int:
    """After an index fault in `process`, end the flow that was in hand. Returns 0 if there was none.

    Its next packet begins a new connection, so a sender gains nothing by causing faults.
    """
    index = state.in_hand
    log.forget_told(state.streams.protocols.log)
    if index != NONE:
        flow = state.flows.slots[index]
        flow.session.app_protocol, flow.content.dialect = UNREAD, Dialect.OPAQUE
        try:
            _end(state, records, index, Ending.EVICTED, state.clock.now)
        except Exception:
            table.discard(state.flows, index)
    return index
