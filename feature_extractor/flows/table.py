"""The flow table, and the queues that say when each flow is looked at next."""

from enum import IntEnum
from typing import Annotated

from feature_extractor.compiled.intrinsics import copy, mix, prefetch
from feature_extractor.compiled.jit import hot_kernel, kernel
from feature_extractor.compiled.layout import NONE, SECOND, Int32, Int64
from feature_extractor.compiled.table import (
    Queue,
    Table,
    dequeue,
    enqueue,
    expect,
    find,
    find_at,
    insert,
    remove,
)
from feature_extractor.decode.packet import (
    ACK,
    SYN,
    TCP,
    UDP,
    Address,
    Packet,
    is_group_address,
    is_icmp,
    same_address,
)
from feature_extractor.flows import tcp
from feature_extractor.flows.flow import ORIGINATOR, RESPONDER, Flow
from feature_extractor.flows.patience import Patience, is_worth_waiting_for, note_answer
from feature_extractor.flows.services import is_query, sent_by_server, service

MAX_FLOWS = 1 << 16
NEVER = (1 << 63) - 1


class Wait(IntEnum):
    """A flow is in one queue. All in a queue wait equally long, so the oldest is always due first."""

    # At the end of these, the detector gets a snapshot.
    NEW = 0
    CLOSING = 1
    ACTIVE = 2
    # At the end of these, the flow is over.
    CLOSED = 3
    UNANSWERED = 4
    DATAGRAM = 5
    OPEN = 6


# The first allows for one resent SYN. The last outlasts TCP's keepalive of two hours.
_DELAYS = tuple(int(seconds * SECOND) for seconds in (1.5, 0.5, 10, 120, 120, 300, 7500))
_QUEUES = len(Wait)
_MOST_POSTPONED = 8192  # more new connections than this are a flood, which should not wait


class FlowTable(Table):
    secret: Int64
    opened: Int64
    next_deadline: Int64  # no flow is due before this
    seconds_of_tuple: Int64
    queues: Annotated[list[Queue], _QUEUES]
    patience: Patience
    buckets: Annotated[list[Int32], 2 * MAX_FLOWS]
    slots: Annotated[list[Flow], MAX_FLOWS]


@kernel
def flow_key(
    secret: int, protocol: int, source: Address, source_port: int, target: Address, port: int
) -> int:
    """The same in both directions, but for ICMP, whose requests and replies are separate connections."""
    if is_icmp(protocol):
        source_port, port = source_port << 8 | port, 1 << 16
    one = mix(secret, mix(secret, source.high, source.low), source_port << 8 | protocol)
    return one + mix(secret, mix(secret, target.high, target.low), port << 8 | protocol)


@kernel
def expect_packet(flows: FlowTable, packet: Packet) -> None:
    """Give a decoded packet its key, some time before `look_up`."""
    packet.key = flow_key(
        flows.secret, packet.protocol, packet.source, packet.source_port, packet.target, packet.target_port
    )
    expect(flows, packet.key)


@kernel
def _side_of(flow: Flow, packet: Packet) -> int:
    originator = flow.ends[ORIGINATOR]
    if originator.port != packet.source_port or not same_address(originator.address, packet.source):
        return RESPONDER
    both_ends_alike = originator.port == packet.target_port and same_address(packet.source, packet.target)
    return RESPONDER if both_ends_alike and packet.tcp_flags & (SYN | ACK) == SYN | ACK else ORIGINATOR


@kernel
def _network_tag(packet: Packet) -> int:
    return (packet.network ^ packet.network >> 31) & 0x7FFFFFFF


@kernel
def look_up(flows: FlowTable, packet: Packet) -> tuple[int, int, int]:
    """The packet's flow, or NONE; the side that sent it; and the key for a new flow.

    A reply may come back on another VLAN. But the same end heard on two VLANs is two connections, and the
    second has another key than the packet's.
    """
    index, side, clash = find_at(flows, packet.key, packet.likely_slot + 0), ORIGINATOR, False
    if index != NONE:
        side = _side_of(flows.slots[index], packet)
        sender = flows.slots[index].ends[side]
        if sender.network == _network_tag(packet):
            return index, side, packet.key
        clash = sender.packets > 0
    if clash or flows.seconds_of_tuple:
        second_key = mix(flows.secret, packet.key, packet.network)
        second = find(flows, second_key)
        if clash or second != NONE:
            return second, _side_of(flows.slots[second], packet), second_key
    return index, side, packet.key


@kernel
def _wait(flows: FlowTable, index: int, queue: Wait, now: int) -> None:
    flow = flows.slots[index]
    flow.queue, flow.deadline = queue, now + _DELAYS[queue.value]
    enqueue(flows, flows.queues[flow.queue], index)
    flows.next_deadline = min(flows.next_deadline, flow.deadline)


@kernel
def _move(flows: FlowTable, index: int, queue: Wait, now: int) -> None:
    dequeue(flows, flows.queues[flows.slots[index].queue], index)
    _wait(flows, index, queue, now)


@kernel
def _first_sender(packet: Packet) -> int:
    if packet.tcp_flags & SYN:
        return RESPONDER if packet.tcp_flags & ACK else ORIGINATOR
    is_reply = sent_by_server(packet.protocol, packet.source_port, packet.target_port)
    return RESPONDER if is_reply and not is_group_address(packet.target) else ORIGINATOR


@kernel
def open_flow(flows: FlowTable, key: int, packet: Packet, now: int) -> int:
    index, second_of_tuple = insert(flows, key), key != packet.key
    prefetch(flows.slots, flows.free or flows.high_water + 1)  # for the next
    flow = flows.slots[index]
    flows.opened += 1
    flows.seconds_of_tuple += second_of_tuple
    flow.id, flow.ts, flow.started, flow.second_of_tuple = flows.opened, packet.ts, now, second_of_tuple
    flow.protocol, flow.first_sender = packet.protocol, _first_sender(packet)
    flow.odd_flags = packet.protocol == TCP and tcp.has_odd_flags(packet.tcp_flags)
    sender, receiver = flow.ends[flow.first_sender], flow.ends[1 - flow.first_sender]
    copy(sender.address, packet.source)
    copy(receiver.address, packet.target)
    sender.port, receiver.port = packet.source_port, packet.target_port
    sender.network = receiver.network = _network_tag(packet)
    flow.service = service(packet.protocol, flow.ends[ORIGINATOR].port + 0, flow.ends[RESPONDER].port + 0)
    _wait(flows, index, Wait.NEW, now)
    return index


@kernel
def _is_first_answer(flow: Flow, side: int, packet: Packet) -> bool:
    """The target's first packet, or the one with which the source completes a handshake."""
    sender = flow.ends[side]
    if side != flow.first_sender:
        return sender.packets == 0
    return sender.sent_syn and not sender.sent_ack and packet.tcp_flags & (SYN | ACK) == ACK


@hot_kernel
def count_packet(flows: FlowTable, index: int, side: int, packet: Packet, now: int) -> int:
    """Add a packet to its flow, and return the stream offset of its payload."""
    flow = flows.slots[index]
    sender, was_closed = flow.ends[side], tcp.is_closed(flow)
    offset = sender.bytes
    if sender.packets == 0:
        sender.hardware = packet.link_source
    if _is_first_answer(flow, side, packet):
        note_answer(flows.patience, flows.secret, flow, now)
    size = packet.end - packet.at
    if size and side == flow.first_sender:
        flow.size_changes += sender.bytes > 0 and size != flow.last_size
        flow.last_size = size
    sender.packets += 1
    sender.network, flow.last_active = _network_tag(packet), now
    flow.wrong_fragments += packet.wrong_fragments
    if packet.protocol == TCP:
        offset = tcp.update(flow, side, packet)
    else:
        sender.bytes += size
    if flow.queue != Wait.NEW and not was_closed and tcp.is_closed(flow):
        _move(flows, index, Wait.CLOSING, now)
    else:
        wake(flows, index, now)
    return offset


@kernel
def wake(flows: FlowTable, index: int, now: int) -> None:
    """Something changed, so the flow owes the detector another snapshot."""
    if is_resting(flows.slots[index]):
        _move(flows, index, Wait.ACTIVE, now)


@kernel
def postpone(flows: FlowTable, index: int) -> bool:
    """Put off a flow's first snapshot if its answer may still be on the way, and say whether it was."""
    flow = flows.slots[index]
    if flow.queue != Wait.NEW or flows.queues[Wait.NEW.value].length > _MOST_POSTPONED:
        return False
    if not is_worth_waiting_for(flows.patience, flows.secret, flow, flow.deadline):
        return False
    _move(flows, index, Wait.NEW, flow.deadline)
    return True


@kernel
def is_resting(flow: Flow) -> bool:
    """The detector has seen it as it is now."""
    return flow.queue >= Wait.CLOSED


@kernel
def _is_answered_query(flow: Flow) -> bool:
    client, server = flow.ends[ORIGINATOR], flow.ends[RESPONDER]
    one_each_way = flow.protocol == UDP and client.packets == 1 and server.packets == 1
    return one_each_way and is_query(client.port + 0, server.port + 0)


@kernel
def is_superseded(flow: Flow, side: int, packet: Packet) -> bool:
    """Whether this packet opens another connection on the flow's ports."""
    if packet.protocol == TCP:
        return packet.tcp_flags & (SYN | ACK) == SYN and tcp.starts_anew(flow, side, packet)
    return flow.queue == Wait.CLOSED and side == ORIGINATOR


@kernel
def rest(flows: FlowTable, index: int, now: int) -> None:
    flow = flows.slots[index]
    if flow.protocol != TCP:
        queue = Wait.CLOSED if _is_answered_query(flow) else Wait.DATAGRAM
    elif tcp.is_closed(flow):
        queue = Wait.CLOSED
    else:
        one_sided = flow.ends[ORIGINATOR].packets == 0 or flow.ends[RESPONDER].packets == 0
        is_open = flow.ends[ORIGINATOR].sent_ack or flow.ends[RESPONDER].sent_ack
        queue = Wait.OPEN if is_open and (flow.turns > 0 or not one_sided) else Wait.UNANSWERED
    _move(flows, index, queue, now)


@kernel
def discard(flows: FlowTable, index: int) -> None:
    flow = flows.slots[index]
    flows.seconds_of_tuple -= flow.second_of_tuple
    dequeue(flows, flows.queues[flow.queue], index)
    remove(flows, index)
    expect(flows, flows.slots[flows.queues[flow.queue].oldest].key)  # likely the next to go


@kernel
def earliest(flows: FlowTable) -> int:
    """The flow that is due first, or NONE. Also renews `next_deadline`."""
    first, flows.next_deadline = NONE, NEVER
    for number in range(_QUEUES):
        index = flows.queues[number].oldest + 0
        if index != NONE and flows.slots[index].deadline < flows.next_deadline:
            first, flows.next_deadline = index, flows.slots[index].deadline
    return first


@kernel
def victim(flows: FlowTable) -> int:
    """The flow to give up when the table is full: a finished one, else one of the most numerous kind."""
    chosen = Wait.CLOSED.value
    if flows.queues[chosen].length == 0:
        chosen = Wait.UNANSWERED.value
    if flows.queues[chosen].length == 0:
        for number in range(_QUEUES):
            if flows.queues[number].length > flows.queues[chosen].length:
                chosen = number
    return flows.queues[chosen].oldest + 0
