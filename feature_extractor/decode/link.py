"""Wired link layers."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes
from feature_extractor.compiled.octets import little_endian, u8, u16, u32
from feature_extractor.decode.packet import Layer, Packet, Skip, join_network, lacks, skip
from feature_extractor.decode.wiring import after_ethertype

_SNAP = 0xAAAA03
_PPP_IPV4, _PPP_IPV6, _PPP_MPLS = 0x21, 0x57, 0x281
_NFLOG_PAYLOAD = 9


@kernel
def _typed_header(packet: Packet, data: Bytes, size: int, type_at: int) -> Layer:
    """Step over a header that holds an ethertype."""
    if lacks(packet, data, size):
        return Layer.SKIPPED
    ethertype = u16(data, packet.at + type_at)
    packet.at += size
    return after_ethertype(packet, ethertype)


@kernel
def ethernet(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 14):
        return Layer.SKIPPED
    packet.link_source = u16(data, packet.at + 6) << 32 | u32(data, packet.at + 8)
    return _typed_header(packet, data, 14, 12)


@kernel
def vlan(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 4):
        return Layer.SKIPPED
    join_network(packet, u16(data, packet.at) & 0xFFF)
    return _typed_header(packet, data, 4, 2)


@kernel
def llc(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 8) or u32(data, packet.at) >> 8 != _SNAP:
        return skip(packet, Skip.NOT_IP)
    organisation = u32(data, packet.at + 2) & 0xFFFFFF
    return _typed_header(packet, data, 8, 6) if organisation in (0, 0xF8) else skip(packet, Skip.NOT_IP)


@kernel
def cooked(packet: Packet, data: Bytes) -> Layer:
    return _typed_header(packet, data, 16, 14)


@kernel
def cooked_v2(packet: Packet, data: Bytes) -> Layer:
    return _typed_header(packet, data, 20, 0)


@kernel
def cisco_hdlc(packet: Packet, data: Bytes) -> Layer:
    return _typed_header(packet, data, 4, 2)


@kernel
def hsr(packet: Packet, data: Bytes) -> Layer:
    """The tag of a substation's redundant ring."""
    return _typed_header(packet, data, 6, 4)


@kernel
def pflog(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 1):
        return Layer.SKIPPED
    packet.at += u8(data, packet.at) + 3 & ~3
    return Layer.IP


@kernel
def loopback(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 4):
        return Layer.SKIPPED
    family = u8(data, packet.at) | u8(data, packet.at + 3)  # in the writer's byte order
    if u16(data, packet.at + 2) >= 0x0800:  # some systems write an ethertype
        return _typed_header(packet, data, 4, 2)
    packet.at += 4
    return Layer.IP if family in (2, 10, 23, 24, 28, 30) else skip(packet, Skip.NOT_IP)


@kernel
def pppoe(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 6):
        return Layer.SKIPPED
    packet.at += 6
    return Layer.PPP


@kernel
def ppp(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 4):
        return Layer.SKIPPED
    if u16(data, packet.at) in (0x0F00, 0x8F00):
        return Layer.CISCO_HDLC
    if u16(data, packet.at) == 0xFF03:  # address and control, which may be left out
        packet.at += 2
    compressed = u8(data, packet.at) & 1
    protocol = u8(data, packet.at) if compressed else u16(data, packet.at)
    packet.at += 2 - compressed
    if protocol == _PPP_MPLS:
        return Layer.MPLS
    return Layer.IP if protocol in (_PPP_IPV4, _PPP_IPV6) else skip(packet, Skip.NOT_IP)


@kernel
def mpls(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 5):
        return Layer.SKIPPED
    last_label = u8(data, packet.at + 2) & 1
    packet.at += 4
    if not last_label:
        return Layer.MPLS
    version = u8(data, packet.at) >> 4
    if version == 0:  # a pseudowire's control word
        packet.at += 4
    return Layer.IP if version in (4, 6) else Layer.ETHERNET


@kernel
def nflog(packet: Packet, data: Bytes) -> Layer:
    packet.at += 4
    while not lacks(packet, data, 4):
        size, kind = little_endian(data, packet.at, 2), little_endian(data, packet.at + 2, 2)
        if kind & 0xFF == 0:  # written by a big-endian machine
            size, kind = u16(data, packet.at), u16(data, packet.at + 2)
        if kind == _NFLOG_PAYLOAD:
            packet.at += 4
            return Layer.IP
        if size < 4:
            return skip(packet, Skip.MALFORMED_HEADER)
        packet.at += size + 3 & ~3
    return Layer.SKIPPED
