"""Finds the frames in a stretch of a pcap or pcapng file, wherever that stretch was cut."""

from enum import IntEnum
from typing import Annotated

from feature_extractor.capture.frames import BATCH_FRAMES, MAX_FRAME, NO_TIME, FrameBatch, add_frame
from feature_extractor.compiled.jit import Entry, kernel
from feature_extractor.compiled.layout import SECOND, Bool, Bytes, Int8, Int32, Int64
from feature_extractor.compiled.octets import signed, u8, u32, u32_little, unsigned

MAX_INTERFACES = 4096

_PCAP_MICRO, _PCAP_NANO, _PCAP_PATCHED = 0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 0x0A0D0D0A, 1, 2, 3, 6
_BYTE_ORDER_MARK = 0x1A2B3C4D
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_LAST_SECOND = 1 << 32  # the year 2106; beyond it, sums of nanoseconds could overflow


class Format(IntEnum):
    UNKNOWN = 0
    PCAP = 1
    PCAPNG = 2


class Walk(IntEnum):
    ADVANCED = 0
    NEED_MORE = 1
    BATCH_FULL = 2
    NOT_A_CAPTURE = 3
    BAD_LENGTH = 4
    BAD_INTERFACE = 5


class Interface:
    link_type: Int32
    snap_length: Int64
    ticks_per_second: Int64
    offset_seconds: Int64


class Walker:
    at: Int64  # the next unread byte of the batch's data; past `end` while a long block is skipped
    end: Int64
    format: Int8
    big_endian: Bool
    record_header_size: Int64
    interface_count: Int64
    interfaces: Annotated[list[Interface], MAX_INTERFACES]


@kernel
def _word(walker: Walker, data: Bytes, at: int) -> int:
    return u32(data, at) if walker.big_endian else u32_little(data, at)


@kernel
def _half_word(walker: Walker, data: Bytes, at: int) -> int:
    first, second = u8(data, at), u8(data, at + 1)
    return first << 8 | second if walker.big_endian else second << 8 | first


@kernel
def _file_header(walker: Walker, data: Bytes) -> Walk:
    if len(data) < 4:
        return Walk.NEED_MORE
    if u32(data, 0) == _SECTION:
        walker.format = Format.PCAPNG
        return Walk.ADVANCED
    walker.big_endian = u8(data, 0) == _PCAP_MICRO >> 24
    magic = _word(walker, data, 0)
    if magic not in (_PCAP_MICRO, _PCAP_NANO, _PCAP_PATCHED):
        return Walk.NOT_A_CAPTURE
    if len(data) < 24:
        return Walk.NEED_MORE
    walker.format = Format.PCAP
    walker.record_header_size = 24 if magic == _PCAP_PATCHED else 16
    walker.interfaces[0].ticks_per_second = SECOND if magic == _PCAP_NANO else 1_000_000
    walker.interfaces[0].link_type = _word(walker, data, 20) & 0xFFFF  # the upper bits describe a checksum
    walker.at += 24
    return Walk.ADVANCED


@kernel
def _pcap_record(walker: Walker, batch: FrameBatch, data: Bytes) -> Walk:
    header = walker.record_header_size
    if len(data) < header:
        return Walk.NEED_MORE
    size = _word(walker, data, 8)
    if size > MAX_FRAME:
        return Walk.BAD_LENGTH
    if len(data) < header + size:
        return Walk.NEED_MORE
    interface = walker.interfaces[0]
    fraction = _word(walker, data, 4) * (1 if interface.ticks_per_second == SECOND else 1000)
    ts = _word(walker, data, 0) * SECOND + fraction
    add_frame(batch, ts, walker.at + header, size, _word(walker, data, 12), interface.link_type)
    walker.at += header + size
    return Walk.ADVANCED


@kernel
def _interface_block(walker: Walker, block: Bytes) -> Walk:
    if len(block) < 20:
        return Walk.BAD_LENGTH
    if walker.interface_count == MAX_INTERFACES:
        return Walk.BAD_INTERFACE
    interface = walker.interfaces[walker.interface_count]
    walker.interface_count += 1
    interface.link_type, interface.snap_length = _half_word(walker, block, 8), _word(walker, block, 12)
    interface.ticks_per_second, interface.offset_seconds = 1_000_000, 0
    at = 16
    while at + 8 < len(block):
        option, size = _half_word(walker, block, at), _half_word(walker, block, at + 2)
        if option == 0 or at + 8 + size > len(block):
            break
        if option == _RESOLUTION_OPTION and size == 1:
            binary, exponent = u8(block, at + 4) >> 7, u8(block, at + 4) & 0x7F
            interface.ticks_per_second = 1 << min(exponent, 62) if binary else 10 ** min(exponent, 18)
        elif option == _OFFSET_OPTION and size == 8:
            first, second = _word(walker, block, at + 4), _word(walker, block, at + 8)
            interface.offset_seconds = first << 32 | second if walker.big_endian else second << 32 | first
        at += 4 + (size + 3 & ~3)
    return Walk.ADVANCED


@kernel
def _timestamp(interface: Interface, ticks: int) -> int:
    whole, rest = divmod(unsigned(ticks), unsigned(interface.ticks_per_second))
    seconds = signed(whole)
    seconds = min(max(seconds + interface.offset_seconds, 0), _LAST_SECOND)
    return seconds * SECOND + round(rest * (SECOND / interface.ticks_per_second))


@kernel
def _packet_block(walker: Walker, batch: FrameBatch, block: Bytes, kind: int) -> Walk:
    header = 12 if kind == _SIMPLE_PACKET else 28
    room = len(block) - header - 4
    if room < 0:
        return Walk.BAD_LENGTH
    number = 0
    if kind != _SIMPLE_PACKET:
        number = _word(walker, block, 8) if kind == _PACKET else _half_word(walker, block, 8)
    if number >= walker.interface_count:
        return Walk.BAD_INTERFACE
    interface, wire_size = walker.interfaces[number], _word(walker, block, header - 4)
    if kind == _SIMPLE_PACKET:
        size, ts = min(wire_size, room, interface.snap_length or room), NO_TIME
    else:
        size = _word(walker, block, 20)
        ts = _timestamp(interface, _word(walker, block, 12) << 32 | _word(walker, block, 16))
    if size > room:
        return Walk.BAD_LENGTH
    add_frame(batch, ts, walker.at + header, size, wire_size, interface.link_type)
    return Walk.ADVANCED


@kernel
def _pcapng_block(walker: Walker, batch: FrameBatch, data: Bytes) -> Walk:
    if len(data) < 12:
        return Walk.NEED_MORE
    kind = _word(walker, data, 0)
    if kind == _SECTION:
        walker.big_endian = u32(data, 8) == _BYTE_ORDER_MARK
        walker.interface_count = 0
        if _word(walker, data, 8) != _BYTE_ORDER_MARK:
            return Walk.NOT_A_CAPTURE
    size = _word(walker, data, 4) + 3 & ~3
    needed = kind in (_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET)
    if size < 12 or (needed and size > MAX_FRAME):
        return Walk.BAD_LENGTH
    outcome = Walk.ADVANCED
    if needed and len(data) < size:
        outcome = Walk.NEED_MORE
    elif kind == _INTERFACE:
        outcome = _interface_block(walker, data[:size])
    elif needed:
        outcome = _packet_block(walker, batch, data[:size], kind)
    if outcome == Walk.ADVANCED:
        walker.at += size
    return outcome


@Entry
def walk(walker: Walker, batch: FrameBatch) -> int:
    """Replace the batch's frames with the next ones in its data, and return the `Walk` that stopped it."""
    batch.count = batch.taken = 0
    while batch.count < BATCH_FRAMES:
        data = batch.data[walker.at : walker.end]
        if walker.format == Format.PCAP:
            outcome = _pcap_record(walker, batch, data)
        elif walker.format == Format.PCAPNG:
            outcome = _pcapng_block(walker, batch, data)
        else:
            outcome = _file_header(walker, data)
        if outcome != Walk.ADVANCED:
            return outcome.value
    return Walk.BATCH_FULL.value
