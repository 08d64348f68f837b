"""Reads MQTT packets. Of a client's, it keeps the client id or the topic: never a password or a payload."""

from typing import Annotated

import numpy as np

from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes, Int8, Int32, Int64
from feature_extractor.compiled.octets import copy_bytes, u8, u16, u32
from feature_extractor.compiled.table import Cache, CacheSlot, find, find_or_add
from feature_extractor.decode.packet import TCP
from feature_extractor.flows.flow import ORIGINATOR, Flow
from feature_extractor.flows.table import MAX_FLOWS
from feature_extractor.protocols.interface import IMPOSSIBLE, MISSING, Decoder, name_text
from feature_extractor.protocols.log import (
    Log,
    answer,
    ask,
    identify,
    name_object,
    request_key,
    set_name,
    tell,
)
from feature_extractor.protocols.mqtt import fields
from feature_extractor.protocols.operation import NAME_SIZE, Action, Operation, Refusal, Trait

_CONNECT, _CONNACK, _PUBLISH, _PUBACK, _PUBREC, _PUBREL, _SUBSCRIBE, _SUBACK = 1, 2, 3, 4, 5, 6, 8, 9
_UNSUBSCRIBE, _UNSUBACK, _PINGREQ, _PINGRESP = 10, 11, 12, 13
_PROTOCOL_NAMES = int.from_bytes(b"MQTT"), int.from_bytes(b"MQIs")  # 3.1 says MQIsdp
_UNKNOWN_VERSION, _VERSION_3, _VERSION_5 = 0, 4, 5
_BAD_CREDENTIALS = (0x04, 0x05, 0x86, 0x87, 0x8C)  # of a CONNACK in 3.1.1, and in 5
_FIRST_FAILURE, _NOT_AUTHORISED = 0x80, 0x87  # of other answers
# Away from its port, a PUBLISH is known by a printable topic this long, or shorter if it is seen whole.
_TELLING_TOPIC, _SHORTEST_TOPIC = 8, 3
_QOS = 0b0110  # of a PUBLISH's flags
_ALIASES = 4096

_BEGINS_PACKET = np.zeros(256, np.bool_)  # a type, with the flags that it may have
_BEGINS_PACKET[[kind << 4 | 2 * (kind in (_PUBREL, _SUBSCRIBE, _UNSUBSCRIBE)) for kind in range(1, 16)]] = (
    True
)
_BEGINS_PACKET[[_PUBLISH << 4 | flags for flags in range(16) if flags & _QOS != _QOS]] = True


class Alias(CacheSlot):
    object: Int64
    size: Int8
    topic: Annotated[Bytes, NAME_SIZE]


class Aliases(Cache):
    """In version 5, a number may stand for a topic that the client has named before."""

    buckets: Annotated[list[Int32], 2 * _ALIASES]
    slots: Annotated[list[Alias], _ALIASES]


class State:
    versions: Annotated[list[Int8], MAX_FLOWS]
    aliases: Aliases


@kernel
def _begin(state: State, flow: Flow) -> None:
    state.versions[flow.session.slot] = _UNKNOWN_VERSION


@kernel
def _frame_size(framing: int, data: Bytes) -> int:
    if not _BEGINS_PACKET[u8(data, 0)]:
        return IMPOSSIBLE
    size, body_at = fields.length(data, 1)
    return size if size < 0 else body_at + size


@kernel
def _names_protocol(body: Bytes) -> bool:
    return len(body) >= 6 and u16(body, 0) in (4, 6) and u32(body, 2) in _PROTOCOL_NAMES


@kernel
def _recognise_publish(body: Bytes, size: int, fills: bool) -> int:
    topic_size, topic = u16(body, 0), body[2 : fields.after_string(body, 0)]
    if topic_size + 2 > size or topic_size < (_SHORTEST_TOPIC if fills else _TELLING_TOPIC):
        return IMPOSSIBLE if len(body) >= size or topic_size + 2 > size else MISSING
    for character in topic:
        if not 0x20 <= character < 0x7F:
            return IMPOSSIBLE
    return 1 if len(topic) == topic_size else MISSING


@kernel
def _recognise(data: Bytes, expected: bool) -> int:
    """Most packets are too short to go by. It takes a CONNECT or a PUBLISH, or a whole packet on its port."""
    size, kind = _frame_size(1, data), u8(data, 0) >> 4
    if size == IMPOSSIBLE or not (expected or kind in (_CONNECT, _PUBLISH)):
        return IMPOSSIBLE
    if size == MISSING:
        return MISSING
    body_size, body_at = fields.length(data, 1)
    body = data[body_at:size]
    fills = size == len(data) or (size < len(data) and _frame_size(1, data[size:]) != IMPOSSIBLE)
    if kind == _CONNECT:
        return 1 if _names_protocol(body) else MISSING if len(body) < min(body_size, 6) else IMPOSSIBLE
    if expected and fills:
        return 1
    if len(body) < 2:
        return MISSING if body_size >= 2 else IMPOSSIBLE
    return _recognise_publish(body, body_size, fills) if kind == _PUBLISH else IMPOSSIBLE


@kernel
def _key(log: Log, flow: Flow, kind: int, packet_id: int) -> int:
    return request_key(log, flow, kind << 16 | packet_id)


@kernel
def _read_connect(state: State, log: Log, flow: Flow, side: int, body: Bytes, size: int) -> bool:
    at = fields.after_string(body, 0)
    if not _names_protocol(body) or at >= len(body):
        return False
    state.versions[flow.session.slot] = version = u8(body, at) & 0x7F  # a bridge sets the top bit
    at += 4  # the version, flags and the keep-alive time
    if version == _VERSION_5:
        at = fields.after_properties(body, at)
    row = ask(log, flow, side, _key(log, flow, _CONNECT, 0), Action.LOGIN, size)
    end = fields.after_string(body, at)
    row.code, client_id = _CONNECT, body[at + 2 : end]
    name_object(row, client_id)
    if len(client_id):
        identify(log, flow, side, Trait.CLIENT_ID, client_id)
    return end <= len(body)


@kernel
def _resolve_alias(aliases: Aliases, key: int, row: Operation) -> None:
    """A message with both a topic and an alias defines the alias."""
    if row.name_size:
        alias = aliases.slots[find_or_add(aliases, key)]
        alias.object, alias.size = row.object, copy_bytes(alias.topic, 0, row.name[: row.name_size])
    elif find(aliases, key) != NONE:
        alias = aliases.slots[find_or_add(aliases, key)]
        set_name(row, alias.topic[: alias.size])
        row.object = alias.object


@kernel
def _read_publish(state: State, log: Log, flow: Flow, side: int, flags: int, body: Bytes, size: int) -> bool:
    is_acknowledged, id_at = flags & _QOS != 0, fields.after_string(body, 0)
    properties_at = id_at + 2 * is_acknowledged
    if properties_at > len(body):
        return False
    if is_acknowledged:
        row = ask(log, flow, side, _key(log, flow, _PUBLISH, u16(body, id_at)), Action.PUBLISH, size)
    else:
        row = tell(log, flow, side, Action.PUBLISH, size)
    row.code = _PUBLISH
    name_object(row, body[2:id_at])
    alias = fields.topic_alias(body, properties_at) if state.versions[flow.session.slot] == _VERSION_5 else 0
    if alias:
        _resolve_alias(state.aliases, request_key(log, flow, alias), row)
    return True


@kernel
def _read_subscribe(state: State, log: Log, flow: Flow, side: int, body: Bytes, size: int) -> bool:
    """If the CONNECT was not seen, the version is whichever makes sense of this packet."""
    slot, at = flow.session.slot, 2
    if len(body) <= at:
        return False
    if state.versions[slot] == _UNKNOWN_VERSION:
        state.versions[slot] = _VERSION_3 if fields.count_filters(body, at) else _VERSION_5
    if state.versions[slot] == _VERSION_5:
        at = fields.after_properties(body, at)
    count = fields.count_filters(body, at)
    row = ask(log, flow, side, _key(log, flow, _SUBSCRIBE, u16(body, 0)), Action.SUBSCRIBE, size)
    row.code, row.points = _SUBSCRIBE, max(count, 1)
    name_object(row, body[at + 2 : fields.after_string(body, at)])
    return count > 0


@kernel
def _refusal(reason: int) -> Refusal:
    if reason < _FIRST_FAILURE:
        return Refusal.NONE
    return Refusal.OBJECT if reason in (_FIRST_FAILURE, _NOT_AUTHORISED) else Refusal.OTHER


@kernel
def _read_answer(state: State, log: Log, flow: Flow, side: int, kind: int, body: Bytes) -> bool:
    if len(body) < 2:
        return False
    if kind == _CONNACK:
        reason, key = u8(body, 1), _key(log, flow, _CONNECT, 0)
        refusal = (
            Refusal.CREDENTIALS if reason in _BAD_CREDENTIALS else Refusal.OTHER if reason else Refusal.NONE
        )
    elif kind == _SUBACK:  # refused if every filter was
        reason, key = 0xFF, _key(log, flow, _SUBSCRIBE, u16(body, 0))
        first = fields.after_properties(body, 2) if state.versions[flow.session.slot] == _VERSION_5 else 2
        for at in range(first, len(body)):
            reason = min(reason, u8(body, at))
        refusal = _refusal(reason)
    else:
        refusal, key = _refusal(u8(body, 2) if len(body) > 2 else 0), _key(log, flow, _PUBLISH, u16(body, 0))
    answer(log, flow, side, key, refusal)
    return True


@rare_kernel
def _read_frame(state: State, log: Log, flow: Flow, side: int, frame: Bytes, size: int) -> bool:
    """A broker publishes too, to its subscribers. That asks nothing of them, and makes no row."""
    session, kind, body = flow.session, u8(frame, 0) >> 4, frame[fields.length(frame, 1)[1] :]
    if kind in (_CONNECT, _SUBSCRIBE, _UNSUBSCRIBE, _PINGREQ):
        session.client, session.knows_client = side, True
    elif not session.knows_client:
        session.knows_client = kind in (_CONNACK, _SUBACK, _UNSUBACK, _PINGRESP)
        session.client = 1 - side if session.knows_client else ORIGINATOR
    if side != session.client:
        is_answer = kind in (_CONNACK, _PUBACK, _PUBREC, _SUBACK)
        return _read_answer(state, log, flow, side, kind, body) if is_answer else True
    if kind == _CONNECT:
        return _read_connect(state, log, flow, side, body, size)
    if kind == _PUBLISH:
        return _read_publish(state, log, flow, side, u8(frame, 0), body, size)
    return _read_subscribe(state, log, flow, side, body, size) if kind == _SUBSCRIBE else True


DECODER = Decoder((1883,), (TCP,), State, _recognise, _frame_size, _read_frame, name_text, begin=_begin)
