"""IEEE 802.11 data frames, with or without a radiotap or PPI header."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes
from feature_extractor.compiled.octets import little_endian, u8, u16
from feature_extractor.decode.packet import Layer, Packet, Skip, lacks, skip
from feature_extractor.decode.wiring import after_link_type

_DATA_FRAME, _NO_PAYLOAD, _QOS = 0x08, 0x40, 0x80
_BRIDGED, _PROTECTED, _ORDERED = 0x03, 0x40, 0x80
_AGGREGATED = 0x80


@kernel
def radiotap(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 8):
        return Layer.SKIPPED
    packet.at += little_endian(data, packet.at + 2, 2)
    return Layer.WIFI


@kernel
def ppi(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 8):
        return Layer.SKIPPED
    link_type = little_endian(data, packet.at + 4, 4)
    packet.at += little_endian(data, packet.at + 2, 2)
    return after_link_type(packet, link_type)


@kernel
def wifi(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 2):
        return Layer.SKIPPED
    kind, flags = u8(data, packet.at), u8(data, packet.at + 1)
    if kind & 0x0C != _DATA_FRAME or kind & _NO_PAYLOAD:
        return skip(packet, Skip.NOT_IP)
    if flags & _PROTECTED:
        return skip(packet, Skip.ENCRYPTED_LINK)
    size = 30 if flags & _BRIDGED == _BRIDGED else 24
    if lacks(packet, data, size + 8):
        return Layer.SKIPPED
    if kind & _QOS:
        aggregated = u8(data, packet.at + size) & _AGGREGATED  # then only the first subframe is read
        size += (6 if flags & _ORDERED else 2) + (14 if aggregated else 0)
    packet.at += size
    if not lacks(packet, data, 4) and u16(data, packet.at) != 0xAAAA:
        packet.at += size & 2  # some drivers pad the header to four bytes
    return Layer.LLC
