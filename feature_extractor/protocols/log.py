"""Where decoders write their rows, and where a request waits for its answer."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import clear, copy, folded_product, mix, prefetch
from feature_extractor.compiled.jit import hot_kernel, kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Bytes, Int32, Int64
from feature_extractor.compiled.octets import big_endian, copy_bytes, i64
from feature_extractor.compiled.table import (
    Queue,
    QueuedSlot,
    Table,
    dequeue,
    enqueue,
    find,
    insert,
    is_full,
    remove,
)
from feature_extractor.decode.packet import Address
from feature_extractor.flows.flow import RESPONDER, Flow
from feature_extractor.protocols.operation import (
    DEFAULT_UNIT,
    Action,
    Anomaly,
    Identity,
    Operation,
    Outcome,
    Refusal,
    Trait,
)
from feature_extractor.protocols.spools import Spools

BATCH_ROWS = 16384
_ROOM = BATCH_ROWS + 32768  # a batch, and what the largest packet can add to it at two bytes a request
_MOST_WAITING = 16384
_PATIENCE = 30 * SECOND  # slow links answer in seconds, and an alert should not wait much longer
_IDENTITIES_REMEMBERED = 1 << 17
_IDENTITY_REPEATS_AFTER = 3600 * SECOND
_STABLE_SECRET = 0x5851F42D4C957F2D  # for digests that must be the same in every run


class Request(QueuedSlot):
    deadline: Int64
    provisional: Bool  # it may be no request at all, and is dropped unless it is answered
    row: Operation


class Requests(Table):
    queue: Queue
    buckets: Annotated[list[Int32], 2 * _MOST_WAITING]
    slots: Annotated[list[Request], _MOST_WAITING]


class Rows:
    count: Int64
    items: Annotated[list[Operation], _ROOM]


class Identities:
    count: Int64
    recent: Annotated[list[Int32], _IDENTITIES_REMEMBERED]
    items: Annotated[list[Identity], _ROOM]


class Log:
    secret: Int64
    now: Int64  # by the sensor's clock
    ts: Int64  # of the packet being read
    lost: Int64  # rows for which a batch had no room
    told: Operation  # the latest from `tell`, which its decoder may still be filling in
    moving: Operation
    requests: Requests
    operations: Rows
    anomalies: Rows
    identities: Identities
    spools: Spools


@kernel
def digest(secret: int, data: Bytes) -> int:
    result, whole_words = secret + len(data), len(data) // 8
    for word in range(whole_words):
        result = folded_product(result ^ i64(data, 8 * word), secret | 1)
    last_bytes = i64(data, len(data) - 8) if whole_words else big_endian(data, 0, len(data))
    return mix(secret, result, last_bytes & (1 << len(data) % 8 * 8) - 1)


@kernel
def device_at(address: Address, port: int, unit: int) -> int:
    return mix(_STABLE_SECRET, mix(_STABLE_SECRET, address.high + port, address.low), unit)


@kernel
def device_titled(title: Bytes, unit: int) -> int:
    return mix(_STABLE_SECRET, digest(_STABLE_SECRET, title), unit)


@kernel
def has_called_in(flow: Flow, client: int) -> bool:
    return client == RESPONDER and flow.ends[1 - client].sent_syn


@kernel
def set_name(row: Operation, name: Bytes) -> None:
    row.name_size = copy_bytes(row.name, 0, name)


@kernel
def name_object(row: Operation, name: Bytes) -> None:
    set_name(row, name)
    row.object = digest(_STABLE_SECRET, name)


@kernel
def _add_volumes(row: Operation, flow: Flow, side: int, is_source: bool) -> None:
    end, direction = flow.ends[side], flow.session.directions[side]
    packets = (end.packets - direction.logged_packets) & 0x7FFFFFFF
    size = (end.bytes - direction.logged_bytes) & 0x7FFFFFFF
    direction.logged_packets, direction.logged_bytes = end.packets, end.bytes
    if is_source:
        row.src_packets, row.src_bytes = packets, size
    else:
        row.dst_packets, row.dst_bytes = packets, size


@kernel
def _start(row: Operation, log: Log, flow: Flow, side: int, action: Action, size: int) -> None:
    source, target = flow.ends[side], flow.ends[1 - side]
    copy(row.src, source.address)
    copy(row.dst, target.address)
    row.src_port, row.dst_port, row.protocol = source.port, target.port, flow.protocol
    row.app_protocol, row.flow_id, row.called_in = (
        flow.session.app_protocol,
        flow.id,
        has_called_in(flow, side),
    )
    row.ts = row.last_ts = log.ts
    row.action, row.size, row.unit, row.points = action, size, DEFAULT_UNIT, 1
    _add_volumes(row, flow, side, True)


@kernel
def _append(log: Log, rows: Rows, row: Operation) -> None:
    if rows.count < _ROOM:
        copy(rows.items[rows.count], row)
        rows.count += 1
        prefetch(rows.items, rows.count + 1)
    else:
        log.lost += 1


@hot_kernel
def _write(log: Log, row: Operation, clock: int, is_request: bool) -> None:
    row.clock = clock
    if row.titled:
        row.device = device_titled(row.name[: row.name_size], row.unit)
    else:
        row.device = device_at(row.dst, row.dst_port + 0, row.unit) + row.flow_id * row.called_in
    if row.anomaly:
        _append(log, log.anomalies, row)
    if is_request:
        row.anomaly = Anomaly.NONE
        _append(log, log.operations, row)


@kernel
def forget_told(log: Log) -> None:
    log.told.app_protocol = 0


@rare_kernel
def _write_told(log: Log) -> None:
    _write(log, log.told, log.now, not log.told.anomaly or log.told.size > 0)
    forget_told(log)


@kernel
def flush(log: Log) -> None:
    """Write the row that `tell` gave out last."""
    if log.told.app_protocol:
        _write_told(log)


@rare_kernel
def tell(log: Log, flow: Flow, side: int, action: Action, size: int) -> Operation:
    """A row to fill in, for a request from `side` that expects no answer."""
    flush(log)
    clear(log.told)
    _start(log.told, log, flow, side, action, size)
    return log.told


@kernel
def report(log: Log, flow: Flow, side: int, anomaly: Anomaly) -> Operation:
    """A row to fill in, for an anomaly that is no request. One that is sets its own row's `anomaly`."""
    row = tell(log, flow, side, Action.OTHER, 0)
    row.anomaly = anomaly
    return row


@kernel
def request_key(log: Log, flow: Flow, tag: int) -> int:
    """`tag` is whatever a request and its answer have in common, such as a transaction id."""
    return mix(log.secret, flow.id, tag)


@kernel
def waiting(log: Log, key: int) -> int:
    """The request's place, or NONE."""
    return find(log.requests, key)


@kernel
def row_at(log: Log, place: int) -> Operation:
    return log.requests.slots[place].row


@kernel
def _forget(log: Log, place: int) -> None:
    dequeue(log.requests, log.requests.queue, place)
    remove(log.requests, place)


@hot_kernel
def _finish(log: Log, place: int) -> None:
    request = log.requests.slots[place]
    if request.row.answered or not request.provisional:
        flush(log)
        _write(log, request.row, min(log.now, request.deadline), True)
    _forget(log, place)


@rare_kernel
def finish(log: Log, place: int) -> None:
    """Write a waiting request's row as it stands."""
    _finish(log, place)


@hot_kernel
def _make_place(log: Log, key: int) -> int:
    earlier = waiting(log, key)
    if earlier != NONE or is_full(log.requests):
        finish(log, earlier or log.requests.queue.oldest + 0)
    place = insert(log.requests, key)
    enqueue(log.requests, log.requests.queue, place)
    log.requests.slots[place].deadline = log.now + _PATIENCE
    return place


@rare_kernel
def ask(log: Log, flow: Flow, side: int, key: int, action: Action, size: int) -> Operation:
    """A row to fill in, for a request from `side`. One that still waits under this key is given up."""
    row = row_at(log, _make_place(log, key))
    _start(row, log, flow, side, action, size)
    return row


@kernel
def note_answer(log: Log, flow: Flow, side: int, place: int, outcome: Outcome, refusal: Refusal) -> None:
    """The device at `side` has answered. The row goes on waiting until it is finished."""
    row = row_at(log, place)
    row.answered, row.outcome, row.refusal, row.last_ts = True, outcome, refusal, log.ts
    _add_volumes(row, flow, side, False)


@kernel
def outcome_of(refusal: Refusal) -> Outcome:
    return Outcome.CONFIRMED if refusal == Refusal.NONE else Outcome.REFUSED


@rare_kernel
def answer(log: Log, flow: Flow, side: int, key: int, refusal: Refusal) -> bool:
    """The device at `side` confirms or refuses. False if no request waits under this key."""
    place = waiting(log, key)
    if place != NONE:
        note_answer(log, flow, side, place, outcome_of(refusal), refusal)
        _finish(log, place)
    return place != NONE


@rare_kernel
def hold(log: Log, place: int, key: int) -> None:
    """Keep a row waiting under another key, because a later message may say more about it."""
    copy(log.moving, row_at(log, place))
    _forget(log, place)
    copy(row_at(log, _make_place(log, key)), log.moving)


@kernel
def overdue(log: Log) -> int:
    """The place of a request that has waited long enough, or NONE."""
    oldest = log.requests.queue.oldest + 0
    return oldest if oldest != NONE and log.requests.slots[oldest].deadline <= log.now else NONE


@kernel
def has_room(log: Log) -> bool:
    return log.operations.count + log.anomalies.count + log.identities.count < BATCH_ROWS


@rare_kernel
def identify(log: Log, flow: Flow, side: int, trait: Trait, name: Bytes) -> None:
    """The host at `side` says this of itself. Saying it again within the hour makes no new row."""
    identities, address = log.identities, flow.ends[side].address
    speaker = mix(log.secret, address.high + log.now // _IDENTITY_REPEATS_AFTER, address.low)
    mark = digest(speaker + trait.value, name)
    place, check = mark % _IDENTITIES_REMEMBERED, mark >> 33 | 1
    if identities.recent[place] != check and identities.count < _ROOM:
        identities.recent[place] = check
        identity = identities.items[identities.count]
        identities.count += 1
        clear(identity)
        copy(identity.address, address)
        identity.clock, identity.ts, identity.app_protocol = log.now, log.ts, flow.session.app_protocol
        identity.trait, identity.name_size = trait, copy_bytes(identity.name, 0, name)
