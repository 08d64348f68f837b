"""IPv4, IPv6 and its extension headers. Checksums are not read: offloading leaves them unfinished."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes
from feature_extractor.compiled.octets import u8, u16, u32
from feature_extractor.decode.packet import Layer, Packet, Skip, lacks, read_ipv4, read_ipv6, skip
from feature_extractor.decode.wiring import after_ip_protocol

_ROUTING, _FRAGMENT, _AUTHENTICATION = 43, 44, 51
_SOURCE_ROUTE, _HOME_ROUTE, _SEGMENT_ROUTE = 0, 2, 4


@kernel
def _payload(packet: Packet, protocol: int, fragment_offset: int, more_fragments: int) -> Layer:
    if fragment_offset or more_fragments:
        packet.protocol = protocol
        packet.fragment_offset, packet.more_fragments = fragment_offset, more_fragments != 0
        return Layer.FRAGMENT
    return after_ip_protocol(packet, protocol)


@kernel
def _ipv4(packet: Packet, data: Bytes) -> Layer:
    at = packet.at
    header_size, size = (u8(data, at) & 0x0F) * 4, u16(data, at + 2)
    if size:  # segmentation offload leaves it zero
        packet.end = at + size
    if header_size < 20 or at + header_size > packet.end:
        return skip(packet, Skip.MALFORMED_HEADER)
    read_ipv4(packet.source, data, at + 12)
    read_ipv4(packet.target, data, at + 16)
    packet.fragment_id, fragment = u16(data, at + 4), u16(data, at + 6)
    packet.at += header_size
    return _payload(packet, u8(data, at + 9), (fragment & 0x1FFF) * 8, fragment & 0x2000)


@kernel
def _ipv6(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 40):
        return Layer.SKIPPED
    at, size = packet.at, u16(data, packet.at + 4)
    if size:
        packet.end = at + 40 + size
    read_ipv6(packet.source, data, at + 8)
    read_ipv6(packet.target, data, at + 24)
    packet.at += 40
    return after_ip_protocol(packet, u8(data, at + 6))


@kernel
def ip(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 20):
        return Layer.SKIPPED
    version = u8(data, packet.at) >> 4
    if version == 4:
        return _ipv4(packet, data)
    return _ipv6(packet, data) if version == 6 else skip(packet, Skip.MALFORMED_HEADER)


@kernel
def ipv6_extension(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 8):
        return Layer.SKIPPED
    at, kind = packet.at, packet.protocol
    if kind == _FRAGMENT:
        packet.fragment_id, fragment = u32(data, at + 4), u16(data, at + 2)
        packet.at += 8
        return _payload(packet, u8(data, at), fragment & 0xFFF8, fragment & 1)
    size = (u8(data, at + 1) + 2) * 4 if kind == _AUTHENTICATION else (u8(data, at + 1) + 1) * 8
    if lacks(packet, data, size):
        return Layer.SKIPPED
    if kind == _ROUTING and size >= 24 and u8(data, at + 3):  # hops are left: the real target is listed
        if u8(data, at + 2) in (_SOURCE_ROUTE, _HOME_ROUTE):
            read_ipv6(packet.target, data, at + size - 16)
        elif u8(data, at + 2) == _SEGMENT_ROUTE:
            read_ipv6(packet.target, data, at + 8)
    packet.at += size
    return after_ip_protocol(packet, u8(data, at))
