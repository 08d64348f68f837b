"""Meter meshes: IEEE 802.15.4 frames, and the compressed IPv6 inside them (RFC 4944, RFC 6282)."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes
from feature_extractor.compiled.octets import big_endian, i64, little_endian, u8, u16
from feature_extractor.decode.packet import UDP, Address, Layer, Packet, Skip, lacks, read_ipv6, skip
from feature_extractor.decode.wiring import after_ip_protocol

_DATA_FRAME, _SECURED, _ONE_PAN, _NO_SEQUENCE, _HAS_ELEMENTS = 1, 0x08, 0x40, 0x100, 0x200
_CHECKSUM_NOTE = 0
_ADDRESS_SIZES = (0, 0, 2, 8)
_PAYLOAD_ELEMENTS_FOLLOW, _PAYLOAD_FOLLOWS = 0x7E, 0x7F
_MULTIPLEXED, _LAST_PAYLOAD_ELEMENT = 0x3, 0xF
_UNCOMPRESSED, _BROADCAST = 0x41, 0x50
_FIRST_FRAGMENT, _LATER_FRAGMENT = 0xC0, 0xE0
_LINK_LOCAL, _MULTICAST = -0x0180 << 48, -0x0100 << 48
_TRAFFIC_CLASS_SIZES = (4, 3, 1, 0)
_UNICAST_SIZES, _MULTICAST_SIZES = (16, 8, 2, 0), (16, 6, 4, 1)
_PORT_SIZES = (4, 3, 3, 1)


@kernel
def _interface_id(link_address: int, size: int) -> int:
    return link_address ^ 1 << 57 if size == 8 else 0xFFFE << 24 | link_address


@kernel
def _pan_ids(control: int, target_size: int, source_size: int) -> tuple[bool, bool]:
    """Whether the target's and the source's network ids are present."""
    compressed, both = control & _ONE_PAN != 0, target_size > 0 and source_size > 0
    if control >> 12 & 3 < 2:
        return target_size > 0, source_size > 0 and not compressed
    if both and target_size + source_size < 16:
        return True, not compressed
    if target_size + source_size == 0:
        return compressed, False
    return target_size > 0 and not compressed, target_size == 0 and not compressed


@kernel
def _information_elements(packet: Packet, data: Bytes) -> Layer:
    in_header = True
    while not lacks(packet, data, 2):
        element = little_endian(data, packet.at, 2)
        kind = element >> 7 & 0xFF if in_header else element >> 11 & 0xF
        packet.at += 2
        if not in_header and kind == _MULTIPLEXED:  # how Wi-SUN carries its packets
            packet.end = min(packet.end, packet.at + (element & 0x7FF))
            packet.at += 3
            return Layer.LOWPAN
        packet.at += element & (0x7F if in_header else 0x7FF)
        if kind == (_PAYLOAD_FOLLOWS if in_header else _LAST_PAYLOAD_ELEMENT):
            return Layer.LOWPAN
        in_header = in_header and kind != _PAYLOAD_ELEMENTS_FOLLOW
    return skip(packet, Skip.NOT_IP)


@kernel
def wpan(packet: Packet, data: Bytes) -> Layer:
    if lacks(packet, data, 2):
        return Layer.SKIPPED
    control = little_endian(data, packet.at, 2)
    if control & 7 != _DATA_FRAME:
        return skip(packet, Skip.NOT_IP)
    if control & _SECURED:
        return skip(packet, Skip.ENCRYPTED_LINK)
    target_size, source_size = _ADDRESS_SIZES[control >> 10 & 3], _ADDRESS_SIZES[control >> 14]
    target_pan, source_pan = _pan_ids(control, target_size, source_size)
    target_at = (2 if control & _NO_SEQUENCE else 3) + 2 * target_pan
    source_at = target_at + target_size + 2 * source_pan
    if lacks(packet, data, source_at + source_size):
        return Layer.SKIPPED
    packet.link_target = _interface_id(little_endian(data, packet.at + target_at, target_size), target_size)
    packet.link_source = _interface_id(little_endian(data, packet.at + source_at, source_size), source_size)
    packet.at += source_at + source_size
    return _information_elements(packet, data) if control & _HAS_ELEMENTS else Layer.LOWPAN


@kernel
def wpan_tap(packet: Packet, data: Bytes) -> Layer:
    """A sniffer's notes on the frame, of which one gives the size of its checksum."""
    if lacks(packet, data, 4):
        return Layer.SKIPPED
    at, size = packet.at + 4, little_endian(data, packet.at + 2, 2)
    if lacks(packet, data, size):
        return Layer.SKIPPED
    packet.at += size
    while at + 4 < packet.at:
        if u16(data, at) == _CHECKSUM_NOTE:
            packet.end -= 2 * u8(data, at + 4)
        at += little_endian(data, at + 2, 2) + 7 & ~3
    return Layer.WPAN


@kernel
def _mesh_header(packet: Packet, data: Bytes, dispatch: int) -> Layer:
    source_size, target_size = 2 if dispatch & 0x20 else 8, 2 if dispatch & 0x10 else 8
    packet.at += 2 if dispatch & 0x0F == 0x0F else 1
    if lacks(packet, data, source_size + target_size):
        return Layer.SKIPPED
    packet.link_source = _interface_id(big_endian(data, packet.at, source_size), source_size)
    packet.link_target = _interface_id(big_endian(data, packet.at + source_size, target_size), target_size)
    packet.at += source_size + target_size
    return Layer.LOWPAN


@kernel
def _unicast(address: Address, field: Bytes, has_context: int, link_address: int) -> None:
    """A prefix that the mesh agreed on out of band cannot be known, and is left zero."""
    size = len(field)
    address.high = 0 if has_context else _LINK_LOCAL
    if size == 16:
        read_ipv6(address, field, 0)
    elif size == 8:
        address.low = i64(field, 0)
    else:
        address.low = _interface_id(u16(field, 0), 2) if size else link_address


@kernel
def _multicast(address: Address, field: Bytes) -> None:
    if len(field) == 16:
        read_ipv6(address, field, 0)
    elif len(field) == 1:
        address.high, address.low = _MULTICAST | 2 << 48, u8(field, 0)
    else:
        address.high, address.low = _MULTICAST | u8(field, 0) << 48, big_endian(field, 1, len(field) - 1)


@kernel
def _compressed_udp(packet: Packet, data: Bytes, header: int) -> Layer:
    form = header & 3
    size = 1 + _PORT_SIZES[form] + (0 if header & 4 else 2)
    if lacks(packet, data, size):
        return Layer.SKIPPED
    ports = big_endian(data, packet.at + 1, _PORT_SIZES[form])
    packet.source_port = (ports >> 16, ports >> 8, 0xF000 | ports >> 16, 0xF0B0 | ports >> 4)[form]
    packet.target_port = (ports & 0xFFFF, 0xF000 | ports & 0xFF, ports & 0xFFFF, 0xF0B0 | ports & 0xF)[form]
    packet.protocol = UDP
    packet.at += size
    return Layer.DECODED


@kernel
def _compressed_headers(packet: Packet, data: Bytes, datagram_size: int) -> Layer:
    """The headers after IPv6. `datagram_size` is the uncompressed size if this is a first fragment."""
    expanded, layer = 40, Layer.SKIPPED
    while not lacks(packet, data, 2):
        header = u8(data, packet.at)
        if header & 0xF8 == 0xF0:
            expanded, layer = expanded + 8, _compressed_udp(packet, data, header)
            break
        if header == 0xEE:  # IPv6 in IPv6
            packet.at += 1
            packet.link_source, packet.link_target = packet.source.low, packet.target.low
            return Layer.LOWPAN
        names_next = 1 - (header & 1)
        if header & 0xF0 != 0xE0 or lacks(packet, data, 2 + names_next):
            return skip(packet, Skip.MALFORMED_HEADER)
        protocol, size = u8(data, packet.at + 1), u8(data, packet.at + 1 + names_next)
        packet.at += 2 + names_next + size
        expanded += size + 9 & ~7
        if names_next:
            layer = after_ip_protocol(packet, protocol)
            break
    packet.end = max(packet.end, packet.at + datagram_size - expanded)
    return layer


@kernel
def _compressed_ipv6(packet: Packet, data: Bytes, datagram_size: int) -> Layer:
    first, second = u8(data, packet.at), u8(data, packet.at + 1)
    protocol_at = packet.at + 2 + (second >> 7) + _TRAFFIC_CLASS_SIZES[first >> 3 & 3]
    source_at = protocol_at + (0 if first & 4 else 1) + (0 if first & 3 else 1)
    unspecified, multicast = second & 0x70 == 0x40, second & 8
    target_at = source_at + (0 if unspecified else _UNICAST_SIZES[second >> 4 & 3])
    end = target_at + (_MULTICAST_SIZES if multicast else _UNICAST_SIZES)[second & 3]
    if second & 0x0F == 0x0C:  # multicast on a shared prefix
        end = target_at + 6
    if lacks(packet, data, end - packet.at):
        return Layer.SKIPPED
    _unicast(
        packet.source, data[source_at:target_at], second & 0x40, 0 if unspecified else packet.link_source
    )
    if multicast:
        _multicast(packet.target, data[target_at:end])
    else:
        _unicast(packet.target, data[target_at:end], second & 4, packet.link_target)
    packet.at = end
    if first & 4:
        return _compressed_headers(packet, data, datagram_size)
    packet.end = max(packet.end, end + datagram_size - 40)
    return after_ip_protocol(packet, u8(data, protocol_at))


@kernel
def lowpan(packet: Packet, data: Bytes) -> Layer:
    """A first fragment stands for its whole datagram: it has the headers and the size."""
    if lacks(packet, data, 2):
        return skip(packet, Skip.NOT_IP)
    dispatch, datagram_size = u8(data, packet.at), 0
    if dispatch & 0xC0 == 0x80:
        return _mesh_header(packet, data, dispatch)
    if dispatch == _BROADCAST:
        packet.at += 2
        return Layer.LOWPAN
    if dispatch & 0xF8 == _LATER_FRAGMENT:
        return skip(packet, Skip.LATER_MESH_FRAGMENT)
    if dispatch & 0xF8 == _FIRST_FRAGMENT:
        if lacks(packet, data, 6):
            return Layer.SKIPPED
        datagram_size, dispatch = u16(data, packet.at) & 0x7FF, u8(data, packet.at + 4)
        packet.at += 4
    if dispatch == _UNCOMPRESSED:
        packet.at += 1
        return Layer.IP
    return _compressed_ipv6(packet, data, datagram_size) if dispatch >> 5 == 3 else skip(packet, Skip.NOT_IP)
