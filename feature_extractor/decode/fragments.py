"""Puts IP fragments back together, and counts those that could not belong to an honest datagram."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import copy, mix
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Bytes, Int32, Int64
from feature_extractor.compiled.octets import copy_bytes
from feature_extractor.compiled.table import Queue, QueuedSlot, Table, dequeue, enqueue, find, insert, remove
from feature_extractor.decode.packet import Packet

MAX_DATAGRAMS = 1024
TIMEOUT = 5 * SECOND  # shorter than a host's 30 s, so that a flood of first fragments is reported soon
_MAX_SIZE = 65535
HEAD_SIZE = 2048  # the rest of a datagram is counted but not kept, as with a short snap length


class Datagram(QueuedSlot):
    packet: Packet
    deadline: Int64
    size: Int64  # the highest byte seen
    has_last: Bool
    blocks_seen: Int64
    readable: Int64
    seen: Annotated[list[Int64], (_MAX_SIZE + 1) // 8 // 64]  # a bit for each block of 8 bytes
    head: Annotated[Bytes, HEAD_SIZE]


class Fragments(Table):
    ready: Int32  # a datagram to decode next
    waiting: Queue
    buckets: Annotated[list[Int32], 2 * MAX_DATAGRAMS]
    slots: Annotated[list[Datagram], MAX_DATAGRAMS]


@kernel
def _has_block(datagram: Datagram, block: int) -> bool:
    return datagram.seen[block >> 6] >> (block & 63) & 1 == 1


@kernel
def _cover(datagram: Datagram, start: int, end: int) -> bool:
    """Mark a range as seen, and say whether it overlaps others in part. A mere duplicate does not."""
    first, last, new = start // 8, (min(end, _MAX_SIZE) + 7) // 8, 0
    for block in range(first, last):
        new += not _has_block(datagram, block)
        datagram.seen[block >> 6] |= 1 << (block & 63)
    datagram.blocks_seen += new
    return 0 < new < last - first


@kernel
def _datagram_of(fragments: Fragments, secret: int, packet: Packet, now: int) -> int:
    source, target = packet.source, packet.target
    ends = mix(secret, mix(secret, source.high, source.low), mix(secret, target.high, target.low))
    key = mix(secret, ends + packet.network, packet.fragment_id << 8 | packet.protocol)
    index = find(fragments, key)
    if index == NONE:
        index = insert(fragments, key)
        enqueue(fragments, fragments.waiting, index)
        datagram = fragments.slots[index]
        copy(datagram.packet, packet)
        datagram.packet.frames, datagram.deadline, datagram.readable = 0, now + TIMEOUT, HEAD_SIZE
    return index


@rare_kernel
def hold(fragments: Fragments, secret: int, packet: Packet, data: Bytes, now: int) -> None:
    """Keep a fragment. Its datagram becomes `ready` when whole, or as soon as it is malformed."""
    index = _datagram_of(fragments, secret, packet, now)
    datagram, captured = fragments.slots[index], data[packet.at : packet.end]
    start, size = packet.fragment_offset, packet.end - packet.at
    end = start + size
    copy_bytes(datagram.head, start, captured)
    if len(captured) < size:
        datagram.readable = min(datagram.readable, start + len(captured))
    overlaps = _cover(datagram, start, end)
    misshapen = size % 8 != 0 if packet.more_fragments else end < datagram.size
    past_the_end = end > _MAX_SIZE - 20 or (datagram.has_last and end > datagram.size)
    datagram.packet.wrong_fragments += overlaps or misshapen or past_the_end
    datagram.packet.frames += packet.frames
    datagram.size = max(datagram.size, end)
    datagram.has_last = datagram.has_last or not packet.more_fragments
    whole = datagram.blocks_seen * 8 >= datagram.size
    if datagram.has_last and (whole or (datagram.packet.wrong_fragments and _has_block(datagram, 0))):
        fragments.ready = index


@kernel
def next_due(fragments: Fragments, now: int) -> int:
    """A datagram that is ready, or that is given up on for its age or to make room."""
    if fragments.ready != NONE or fragments.size == 0:
        return fragments.ready + 0
    oldest = fragments.waiting.oldest + 0
    crowded = fragments.size > MAX_DATAGRAMS - 4
    return oldest if crowded or fragments.slots[oldest].deadline <= now else NONE


@kernel
def release(fragments: Fragments, index: int, packet: Packet, buffer: Bytes) -> int:
    """Move a datagram to `packet` and `buffer`. Returns how many bytes of its start are there."""
    datagram, readable = fragments.slots[index], 0
    while readable < datagram.readable and _has_block(datagram, readable // 8):
        readable += 8
    copy(packet, datagram.packet)
    packet.at, packet.end = 0, datagram.size
    size = copy_bytes(buffer, 0, datagram.head[: min(readable, datagram.readable, datagram.size)])
    dequeue(fragments, fragments.waiting, index)
    remove(fragments, index)
    fragments.ready = NONE
    return size
