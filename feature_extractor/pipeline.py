"""The compiled path from a batch of frames to records: decode, track, time out, report."""

from enum import IntEnum
from typing import Annotated

from feature_extractor import claims, snapshot
from feature_extractor.capture.frames import FrameBatch
from feature_extractor.columns import Features
from feature_extractor.compiled.intrinsics import clear
from feature_extractor.compiled.jit import Entry, kernel
from feature_extractor.compiled.layout import NONE, Bool, Bytes, Int64
from feature_extractor.compiled.table import is_full, unlist
from feature_extractor.content import stream
from feature_extractor.decode import fragments
from feature_extractor.decode.decoder import decode
from feature_extractor.decode.packet import TCP, Layer, Packet, Skip, is_icmp
from feature_extractor.decode.wiring import after_ip_protocol, after_link_type
from feature_extractor.events import BATCH_EVENTS, Events
from feature_extractor.flows import icmp, table, tcp
from feature_extractor.flows.clock import Clock, advance
from feature_extractor.flows.flow import ORIGINATOR, Ending, Flow
from feature_extractor.flows.table import FlowTable, Wait
from feature_extractor.windows import kdd, live

BATCH_RECORDS = 2048


class Stop(IntEnum):
    FRAMES_USED_UP = 0
    RECORDS_FULL = 1


class Totals:
    read: Int64
    used: Int64
    evicted: Int64
    unsupported_link_type: Int64
    skipped: Annotated[list[Int64], len(Skip)]


class Records:
    count: Int64
    connections: Annotated[list[snapshot.Connection], BATCH_RECORDS]
    features: Annotated[list[Features], BATCH_RECORDS]


class Pipeline:
    final_only: Bool  # one record for each connection, when it is over, and no live windows
    kdd_windows: Bool
    clock: Clock
    totals: Totals
    packet: Packet
    scratch: Packet
    reassembled: Annotated[Bytes, fragments.HEAD_SIZE]
    records: Records
    claims: Events
    flows: FlowTable
    fragments: fragments.Fragments
    streams: stream.Streams
    kdd: kdd.KddWindows
    live: live.LiveWindows


@kernel
def _look_at(state: Pipeline, index: int, ending: Ending, now: int) -> None:
    """Bring the windows up to date with a flow, and write its record if one is owed."""
    flow, ended = state.flows.slots[index], ending != Ending.NOT_YET
    if ended or not table.is_resting(flow):
        stream.settle(state.streams, flow, ended)
    if flow.queue != Wait.NEW:
        kdd.amend(state.kdd, flow, ended)
    elif state.kdd_windows:
        kdd.enter(state.kdd, state.flows.secret, flow, ended)
    if not (ended if state.final_only else not table.is_resting(flow)):
        return
    connection = state.records.connections[state.records.count]
    features = state.records.features[state.records.count]
    state.records.count += 1
    connection.slot, connection.clock, connection.ending = index, now, ending
    snapshot.describe(connection, flow, ORIGINATOR if state.final_only else flow.first_sender + 0)
    clear(features)
    snapshot.write_kdd(features.kdd, flow)
    snapshot.write_connection(features.connection, flow)
    snapshot.write_metering(features.metering, flow.metering)
    if _uses_live_windows(state, flow):
        live.amend_and_read(state.live, state.flows.secret, flow, now, features)


@kernel
def _uses_live_windows(state: Pipeline, flow: Flow) -> bool:
    """An ICMP answer is part of the connection that asked, or a sweep's replies would look like a flood."""
    return not state.final_only and not flow.solicited


@kernel
def _end(state: Pipeline, index: int, ending: Ending, now: int) -> None:
    _look_at(state, index, ending, now)
    table.discard(state.flows, index)


@kernel
def _run_timer(state: Pipeline) -> None:
    index = table.earliest(state.flows)
    flow = state.flows.slots[index]
    if index == NONE or flow.deadline > state.clock.now:
        return
    if table.is_resting(flow):
        _end(state, index, Ending.PORTS_REUSED if flow.superseded else Ending.TIMEOUT, flow.deadline)
    else:
        _look_at(state, index, Ending.NOT_YET, flow.deadline)
        table.rest(state.flows, index, flow.deadline)


@kernel
def _track(state: Pipeline, data: Bytes) -> None:
    flows, packet, now = state.flows, state.packet, state.clock.now
    index, key, second_of_tuple = table.look_up(flows, packet)
    if index != NONE and packet.protocol == TCP:
        old = flows.slots[index]
        if tcp.starts_anew(old, table.side_of(old, packet), packet):
            old.superseded = True
            unlist(flows, index)
            index = NONE
    is_new = index == NONE
    if is_new:
        if is_full(flows):
            victim = table.victim(flows)
            state.totals.evicted += flows.slots[victim].queue != Wait.CLOSED
            _end(state, victim, Ending.EVICTED, now)
        index = table.open_flow(flows, key, second_of_tuple, packet, now)
        stream.begin(state.streams, flows.slots[index])
    flow, payload = flows.slots[index], data[packet.at : packet.end]
    side = flow.first_sender + 0 if is_new else table.side_of(flow, packet)
    offset = table.count_packet(flows, index, side, packet, now)
    if is_icmp(packet.protocol):
        icmp.relate(flows, flow, is_new, packet, state.scratch, payload, now)
    elif packet.end > packet.at:
        stream.receive(state.streams, flow, side, offset, packet.end - packet.at, payload)
    if packet.protocol != TCP and not state.final_only:
        claims.read_datagram(state.claims, packet, payload, now)
    if is_new and _uses_live_windows(state, flow):
        live.enter(state.live, flows.secret, flow, now)


@kernel
def _admit(state: Pipeline, data: Bytes, layer: Layer) -> None:
    packet, totals = state.packet, state.totals
    layer = decode(packet, state.scratch, data, layer)
    if layer == Layer.DECODED:
        totals.used += packet.frames
        _track(state, data)
    elif layer == Layer.FRAGMENT:  # skipped until its datagram comes together
        totals.skipped[Skip.INCOMPLETE_FRAGMENT.value] += packet.frames
        fragments.hold(state.fragments, state.flows.secret, packet, data, state.clock.now)
    else:
        totals.skipped[packet.skip] += packet.frames
        if packet.skip == Skip.ARP and not state.final_only:
            claims.read_arp(state.claims, packet, data[packet.at :], state.clock.now)


@kernel
def _admit_datagram(state: Pipeline, index: int) -> None:
    packet = state.packet
    size = fragments.release(state.fragments, index, packet, state.reassembled)
    if size:
        state.totals.skipped[Skip.INCOMPLETE_FRAGMENT.value] -= packet.frames
        _admit(state, state.reassembled[:size], after_ip_protocol(packet, packet.protocol))


@kernel
def _admit_frame(state: Pipeline, batch: FrameBatch) -> None:
    frame, packet = batch.frames[batch.taken], state.packet
    batch.taken += 1
    state.totals.read += 1
    clear(packet)
    packet.ts, packet.frames, packet.end = frame.ts, 1, frame.wire_size
    layer = after_link_type(packet, frame.link_type + 0)
    if layer == Layer.SKIPPED:
        state.totals.unsupported_link_type = frame.link_type
    _admit(state, batch.data[frame.start : frame.start + frame.size], layer)


@kernel
def _end_capture(state: Pipeline) -> bool:
    """Take one step towards an empty table, and say whether it is empty."""
    flows = state.flows
    if state.fragments.size:
        _admit_datagram(state, state.fragments.waiting.oldest + 0)
    elif flows.size:
        index = flows.queues[Wait.NEW.value].oldest or table.earliest(flows)
        _end(state, index, Ending.END_OF_CAPTURE, state.clock.now)
    else:
        flows.secret += 2  # under other keys, nothing remembered so far is found again
        state.clock.running = False
        return True
    return False


@Entry
def process(state: Pipeline, batch: FrameBatch) -> int:
    """Work through the batch, and return the `Stop`. Timers fire in order, before any later packet."""
    meters = state.streams.meters
    while state.records.count < BATCH_RECORDS and meters.events.count + state.claims.count < BATCH_EVENTS:
        more_frames = batch.taken < batch.count
        if state.fragments.ready == NONE and (more_frames or batch.idle_until):
            advance(state.clock, batch.frames[batch.taken].ts if more_frames else batch.idle_until)
        meters.now, meters.secret = state.clock.now, state.flows.secret
        datagram = fragments.next_due(state.fragments, state.clock.now)
        if state.flows.next_deadline <= state.clock.now:
            _run_timer(state)
        elif datagram != NONE:
            _admit_datagram(state, datagram)
        elif more_frames:
            _admit_frame(state, batch)
        elif not batch.ends_capture or _end_capture(state):
            return Stop.FRAMES_USED_UP.value
    return Stop.RECORDS_FULL.value
