"""Holds the head of a message that arrives in pieces."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import mix
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes, Int32, Int64
from feature_extractor.compiled.octets import copy_bytes
from feature_extractor.compiled.table import Cache, CacheSlot, find, find_or_add, remove
from feature_extractor.flows.flow import Flow

HEAD_SIZE = 2048  # of any message, only this much is read
FRAME, SEGMENTS, BLOCKS = 1, 2, 4  # the levels at which a message can be in pieces
_SPOOLS = 2048


class Spool(CacheSlot):
    size: Int64  # of all the pieces so far
    held: Int64
    data: Annotated[Bytes, HEAD_SIZE]


class Spools(Cache):
    buckets: Annotated[list[Int32], 2 * _SPOOLS]
    slots: Annotated[list[Spool], _SPOOLS]


@kernel
def _key(flow: Flow, side: int, level: int) -> int:
    return mix(flow.key, flow.id, level << 1 | side)


@kernel
def is_spooling(flow: Flow, side: int, level: int) -> bool:
    return flow.session.directions[side].spooling & level != 0


@rare_kernel
def was_given_up(spools: Spools, flow: Flow, side: int, level: int) -> bool:
    """Of a message that is being spooled: whether its pieces so far had to make room for others."""
    return find(spools, _key(flow, side, level)) == NONE


@rare_kernel
def append(spools: Spools, flow: Flow, side: int, level: int, piece: Bytes, size: int) -> Spool:
    """`piece` is what was captured of `size` bytes."""
    direction, spool = (
        flow.session.directions[side],
        spools.slots[find_or_add(spools, _key(flow, side, level))],
    )
    direction.adrift |= is_spooling(flow, side, level) and spool.size == 0  # it had to make room for others
    direction.spooling |= level
    if spool.held == spool.size:
        spool.held += copy_bytes(spool.data, spool.held, piece)
    spool.size += size
    return spool


@kernel
def release(spools: Spools, flow: Flow, side: int, level: int) -> None:
    if is_spooling(flow, side, level):
        flow.session.directions[side].spooling &= ~level
        index = find(spools, _key(flow, side, level))
        if index != NONE:
            spools.regulars -= spools.slots[index].regular
            spools.slots[index].data[: spools.slots[index].held] = 0  # it may hold a password
            remove(spools, index)


@kernel
def release_all(spools: Spools, flow: Flow) -> None:
    for side in range(2):
        if flow.session.directions[side].spooling:
            for level in (FRAME, SEGMENTS, BLOCKS):
                release(spools, flow, side, level)
