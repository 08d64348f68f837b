"""Hands each side's payload to its reader in order, and each byte once."""

from typing import Annotated

import numpy as np

from feature_extractor.compiled.intrinsics import mix
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import NONE, Bool, Bytes, Int32, Int64
from feature_extractor.compiled.octets import copy_bytes, u8, u32
from feature_extractor.compiled.table import Slot, Table, insert, is_full, remove
from feature_extractor.content import ssh, text
from feature_extractor.content.signs import PORTS, Dialect
from feature_extractor.decode.packet import TCP
from feature_extractor.flows.flow import MAX_HELD_SEGMENTS, ORIGINATOR, RESPONDER, Content, Endpoint, Flow
from feature_extractor.protocols import framing, spools
from feature_extractor.protocols.operation import AppProtocol
from feature_extractor.protocols.session import UNDECIDED, UNREAD

_HELD_SEGMENTS = 1024
_HELD_SIZE = 1536
_LONGEST_TURN = 1 << 30
_CONNACK = 0x20
_NMAP_CONNECT_SIZE, _NMAP = 18, int.from_bytes(b"nmap")  # it holds nothing but this client id
_BAD_CREDENTIALS = (0x04, 0x05, 0x86, 0x87)  # MQTT 3.1.1 and 5

_DIALECT_OF_PORT = np.zeros(1 << 16, np.int8)
_DIALECT_OF_PORT[list(PORTS)] = list(PORTS.values())


class Segment(Slot):
    offset: Int64
    size: Int64
    captured: Int64
    data: Annotated[Bytes, _HELD_SIZE]


class Streams(Table):
    buckets: Annotated[list[Int32], 2 * _HELD_SEGMENTS]
    slots: Annotated[list[Segment], _HELD_SEGMENTS]
    reads_protocols: Bool
    protocols: framing.Protocols


@kernel
def begin(streams: Streams, flow: Flow, slot: int) -> None:
    flow.session.app_protocol = UNDECIDED if streams.reads_protocols else UNREAD
    flow.session.slot = slot
    port = flow.ends[RESPONDER].port
    flow.content.dialect = _DIALECT_OF_PORT[port] if flow.protocol == TCP else Dialect.OPAQUE.value


@kernel
def _read_mqtt_login(content: Content, side: int, data: Bytes) -> None:
    if side == ORIGINATOR:
        content.names_scanner |= len(data) == _NMAP_CONNECT_SIZE and u32(data, len(data) - 4) == _NMAP
        return
    if len(data) >= 4 and u8(data, 0) == _CONNACK:
        content.login_accepted = u8(data, 3) == 0
        if u8(data, 3) in _BAD_CREDENTIALS:
            text.count_failed_login(content)
    content.dialect = Dialect.OPAQUE


@kernel
def _read(flow: Flow, side: int, data: Bytes) -> None:
    content = flow.content
    if content.dialect == Dialect.UNKNOWN:
        text.identify(flow, side, data)
    if content.dialect == Dialect.SSH:
        if side == RESPONDER:
            ssh.read_server(content, data, flow.turns + 0)
        if ssh.is_decided(content):
            content.dialect = Dialect.OPAQUE
    elif content.dialect == Dialect.MQTT:
        _read_mqtt_login(content, side, data)
    elif content.dialect not in (Dialect.UNKNOWN.value, Dialect.OPAQUE.value):
        text.scan(flow, side, data)


@kernel
def _deliver(streams: Streams, flow: Flow, side: int, offset: int, size: int, data: Bytes) -> None:
    """`data` is what was captured of `size` bytes at `offset`, which may overlap or skip some."""
    end, content = flow.ends[side], flow.content
    if offset + size <= end.delivered:
        return
    if flow.turns == 0 or side != flow.last_speaker:
        if side == ORIGINATOR:
            text.note_prompt(flow)
        flow.turns, flow.last_speaker, content.turn_bytes = flow.turns + 1, side, 0
    unread = data[max(end.delivered - offset, 0) :]
    if flow.session.app_protocol != UNREAD:
        if offset > end.delivered:
            framing.skip(streams.protocols, flow, side, offset - end.delivered)
        framing.read(streams.protocols, flow, side, unread, size - len(data))
        if flow.session.app_protocol > UNDECIDED and flow.session.app_protocol != AppProtocol.MQTT:
            content.dialect = Dialect.OPAQUE
    if content.dialect != Dialect.OPAQUE:
        if offset > end.delivered:
            end.matcher_state = 0
        _read(flow, side, unread)
        if len(data) < size:
            end.matcher_state = 0
        content.turn_bytes = min(content.turn_bytes + offset + size - end.delivered, _LONGEST_TURN)
    end.delivered = offset + size


@kernel
def _earliest_held(streams: Streams, end: Endpoint) -> int:
    """Its place in `held`, whose used places come first."""
    earliest = 0
    for place in range(1, end.held_count):
        if streams.slots[end.held[place]].offset < streams.slots[end.held[earliest]].offset:
            earliest = place
    return earliest


@kernel
def _drain(streams: Streams, flow: Flow, side: int, give_up_on_gaps: bool) -> None:
    end = flow.ends[side]
    while end.held_count:
        place = _earliest_held(streams, end)
        index = end.held[place] + 0
        segment = streams.slots[index]
        if segment.offset > end.delivered and not give_up_on_gaps:
            return
        _deliver(streams, flow, side, segment.offset, segment.size, segment.data[: segment.captured])
        remove(streams, index)
        end.held_count -= 1
        end.held[place], end.held[end.held_count] = end.held[end.held_count], NONE


@kernel
def receive(streams: Streams, flow: Flow, side: int, offset: int, size: int, data: Bytes) -> None:
    end = flow.ends[side]
    if flow.ends[1 - side].held_count:  # it answers, so it got what the capture missed
        _drain(streams, flow, 1 - side, True)
    is_read = flow.content.dialect != Dialect.OPAQUE or flow.session.app_protocol != UNREAD
    if offset > end.delivered and is_read:
        if end.held_count < MAX_HELD_SEGMENTS and not is_full(streams):
            index = insert(streams, mix(flow.key, offset, side))
            segment = streams.slots[index]
            segment.offset, segment.size, segment.captured = offset, size, copy_bytes(segment.data, 0, data)
            end.held[end.held_count] = index
            end.held_count += 1
            return
        _drain(streams, flow, side, True)
    _deliver(streams, flow, side, offset, size, data)
    if end.held_count:
        _drain(streams, flow, side, False)


@kernel
def settle(streams: Streams, flow: Flow, ended: bool) -> None:
    """Before a snapshot: stop waiting for missing segments, and take the server's last words as final."""
    for side in range(2):
        _drain(streams, flow, side, True)
    text.note_prompt(flow)
    if ended:
        spools.release_all(streams.protocols.log.spools, flow)
