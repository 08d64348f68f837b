"""Copies frames into pcapng's blocks, each noted with its addresses, so that some can be picked out later."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.capture.frames import BATCH_BYTES, BATCH_FRAMES, NO_TIME, FrameBatch
from feature_extractor.compiled.intrinsics import clear, copy
from feature_extractor.compiled.jit import Entry, kernel
from feature_extractor.compiled.layout import Bytes, Int32, Int64, allocate
from feature_extractor.compiled.octets import copy_bytes
from feature_extractor.decode.guard import decode_or_skip
from feature_extractor.decode.packet import Address, Layer, Packet, Skip, read_ipv4
from feature_extractor.decode.wiring import after_link_type

NO_PORT = -1  # of a fragment, whose datagram may have any
_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_BYTE_ORDER_MARK, _UNKNOWN_LENGTH = 0x1A2B3C4D, -1
_COMMENT_OPTION, _RESOLUTION_OPTION, _NANOSECONDS = 1, 9, b"\x09"
_LONGEST_COMMENT = 1000  # characters
_PACKET_HEADER, _PACKET_TRAILER = 28, 4
_LINK_TYPES = 1 << 16
_ARP_SENDER, _ARP_TARGET, _ARP_SIZE = 14, 24, 28


class Ends:
    """One frame, by its innermost headers."""

    ts: Int64
    src: Address
    dst: Address
    protocol: Int32  # 0 for ARP
    src_port: Int32
    dst_port: Int32
    words: Int32  # the length of its block, in units of four bytes


class _Encoder:
    last_ts: Int64
    packet: Packet
    scratch: Packet
    interface_count: Int64
    link_types: Annotated[list[Int32], _LINK_TYPES]  # a pcapng interface stands for each, in this order
    ends: Annotated[list[Ends], BATCH_FRAMES]
    blocks: Annotated[Bytes, BATCH_BYTES + BATCH_FRAMES * (_PACKET_HEADER + _PACKET_TRAILER + 3)]


@kernel
def _put_word(block: Bytes, at: int, value: int) -> None:
    for index in range(4):
        block[at + index] = value >> 8 * index & 0xFF


@kernel
def _interface_of(encoder: _Encoder, link_type: int) -> int:
    for number in range(encoder.interface_count):
        if encoder.link_types[number] == link_type:
            return number
    encoder.link_types[encoder.interface_count] = link_type
    encoder.interface_count += 1
    return encoder.interface_count - 1


@kernel
def _note_ends(encoder: _Encoder, ends: Ends, data: Bytes, wire_size: int, link_type: int) -> None:
    packet = encoder.packet
    clear(packet)
    packet.end = wire_size
    layer = decode_or_skip(packet, encoder.scratch, data, after_link_type(packet, link_type))
    if layer == Layer.SKIPPED and packet.skip == Skip.ARP and packet.at + _ARP_SIZE <= len(data):
        read_ipv4(packet.source, data, packet.at + _ARP_SENDER)
        read_ipv4(packet.target, data, packet.at + _ARP_TARGET)
    copy(ends.src, packet.source)
    copy(ends.dst, packet.target)
    ends.protocol, ends.src_port, ends.dst_port = packet.protocol, packet.source_port, packet.target_port
    if layer != Layer.DECODED:
        ends.src_port = ends.dst_port = NO_PORT


@Entry
def encode_pcapng(encoder: _Encoder, batch: FrameBatch) -> int:
    """Returns the length of the blocks."""
    at = 0
    for number in range(batch.count):
        frame, ends = batch.frames[number], encoder.ends[number]
        data = batch.data[frame.start : frame.start + frame.size]
        _note_ends(encoder, ends, data, frame.wire_size + 0, frame.link_type + 0)
        if frame.ts != NO_TIME:
            encoder.last_ts = frame.ts
        size = _PACKET_HEADER + (frame.size + 3 & ~3) + _PACKET_TRAILER
        ends.ts, ends.words = encoder.last_ts, size // 4
        block = encoder.blocks[at : at + size]
        _put_word(block, size - 8, 0)  # the padding
        interface = _interface_of(encoder, frame.link_type + 0)
        header = _PACKET, size, interface, ends.ts >> 32, ends.ts, frame.size + 0, frame.wire_size + 0
        for place, value in enumerate(header):
            _put_word(block, 4 * place, value)
        copy_bytes(block, _PACKET_HEADER, data)
        _put_word(block, size - 4, size)
        at += size
    return at


@dataclass(frozen=True)
class PacketBlocks:
    ends: NDArray[Any]
    words: NDArray[np.uint32]

    @property
    def nbytes(self) -> int:
        return self.ends.nbytes + self.words.nbytes

    def pick(self, wanted: NDArray[np.bool_]) -> bytes:
        """Copies runs of frames, so that picking a few costs little."""
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        runs, words = self._starts[edges].reshape(-1, 2).tolist(), self.words.data
        return b"".join([words[start:end] for start, end in runs])

    @cached_property
    def _starts(self) -> NDArray[np.int32]:
        return np.append(np.int32(0), self.ends["words"]).cumsum(dtype=np.int32)


class PcapngEncoder:
    """A file is a `section_header`, then `interfaces`, then blocks. More interfaces may come later."""

    def __init__(self, batch: NDArray[Any]) -> None:
        memory = allocate(_Encoder)
        self._state, self._batch, self._encode = memory[0], batch[0], encode_pcapng.bind(memory, batch)

    def encode(self) -> PacketBlocks:
        """A copy of what the batch holds now."""
        blocks = self._state["blocks"][: self._encode()]
        return PacketBlocks(self._state["ends"][: self._batch["count"]].copy(), blocks.view(np.uint32).copy())

    def pass_over(self, last_ts: int) -> None:
        """Instead of `encode`. A later frame that has no time takes that of the last one before it."""
        self._state["last_ts"] = last_ts

    def interfaces(self) -> list[bytes]:
        """A block for each link type that has been met so far."""
        link_types = self._state["link_types"][: self._state["interface_count"]].tolist()
        return [
            _block(_INTERFACE, struct.pack("<HHI", link_type, 0, 0), _RESOLUTION_OPTION, _NANOSECONDS)
            for link_type in link_types
        ]


def section_header(comment: str) -> bytes:
    version_and_length = struct.pack("<IHHq", _BYTE_ORDER_MARK, 1, 0, _UNKNOWN_LENGTH)
    return _block(_SECTION, version_and_length, _COMMENT_OPTION, comment[:_LONGEST_COMMENT].encode())


def _block(kind: int, fields: bytes, option: int, value: bytes) -> bytes:
    end_of_options = bytes(4)
    body = fields + struct.pack("<HH", option, len(value)) + value + bytes(-len(value) % 4) + end_of_options
    size = (len(body) + 12).to_bytes(4, "little")
    return kind.to_bytes(4, "little") + size + body + size
