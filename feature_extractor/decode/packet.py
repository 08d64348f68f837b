"""What the decoders fill in, the layers they pass a frame through, and the reasons to skip one."""

from enum import IntEnum, auto

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bool, Bytes, Int8, Int32, Int64
from feature_extractor.compiled.octets import i64, u32

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
FIN, SYN, RST, ACK, URG = 0x01, 0x02, 0x04, 0x10, 0x20
IPV4_PREFIX = 0xFFFF << 32
# Private, carrier-grade NAT, link-local, loopback, benchmarking, multicast and broadcast (RFC 6890).
_LOCAL_NETWORKS = (
    (0x00000000, 8), (0x0A000000, 8), (0x64400000, 10), (0x7F000000, 8), (0xA9FE0000, 16), (0xAC100000, 12),
    (0xC0A80000, 16), (0xC6120000, 15), (0xE0000000, 4), (0xFFFFFFFF, 32),
)  # fmt: skip


class Layer(IntEnum):
    DECODED = 0
    SKIPPED = auto()
    FRAGMENT = auto()
    # The layers above end decoding. Those below are the header to read next.
    ETHERNET = auto()
    VLAN = auto()
    LLC = auto()
    COOKED = auto()
    COOKED_V2 = auto()
    LOOPBACK = auto()
    PPP = auto()
    PPPOE = auto()
    CISCO_HDLC = auto()
    MPLS = auto()
    NFLOG = auto()
    PFLOG = auto()
    HSR = auto()
    PPI = auto()
    RADIOTAP = auto()
    WIFI = auto()
    WPAN = auto()
    WPAN_WITH_CHECKSUM = auto()
    WPAN_TAP = auto()
    LOWPAN = auto()
    ARP = auto()
    IP = auto()
    IPV6_EXTENSION = auto()
    GRE = auto()
    ERSPAN = auto()
    VXLAN = auto()
    GENEVE = auto()
    GTP = auto()
    ZEP = auto()
    TZSP = auto()
    TCP = auto()
    UDP = auto()
    ICMP = auto()


class Skip(IntEnum):
    """Why a frame is part of no connection. The names are what users read."""

    UNSUPPORTED_LINK_TYPE = 0
    NOT_IP = auto()
    ARP = auto()
    NOT_TCP_UDP_OR_ICMP = auto()
    ENCRYPTED_LINK = auto()
    HEADER_CUT_SHORT = auto()
    MALFORMED_HEADER = auto()
    NESTED_TOO_DEEP = auto()
    INCOMPLETE_FRAGMENT = auto()
    LATER_MESH_FRAGMENT = auto()
    DECODER_FAULT = auto()


class Address:
    """IPv6, with IPv4 as ::ffff:a.b.c.d."""

    high: Int64
    low: Int64


class Packet:
    ts: Int64
    frames: Int64  # more than one when reassembled
    at: Int64  # the next header, and at last the payload
    end: Int64  # where the headers say the packet ends, which may be past what was captured
    layer: Int8  # where decoding ended
    skip: Int8
    likely_slot: Int32  # in the flow table
    key: Int64
    network: Int64  # a digest of the VLANs and virtual networks it travelled in
    link_source: Int64  # hardware addresses, where the link has them
    link_target: Int64
    source: Address
    target: Address
    protocol: Int64
    source_port: Int64  # ICMP: type
    target_port: Int64  # ICMP: code
    icmp_at: Int64  # where an ICMP message begins
    tcp_flags: Int64
    sequence: Int64
    fragment_id: Int64
    fragment_offset: Int64
    more_fragments: Bool
    wrong_fragments: Int64


@kernel
def skip(packet: Packet, reason: Skip) -> Layer:
    packet.skip = reason
    return Layer.SKIPPED


@kernel
def lacks(packet: Packet, data: Bytes, size: int) -> bool:
    """True, with the reason noted, unless `size` more bytes are there to read."""
    end = packet.at + size
    if end <= packet.end and end <= len(data):
        return False
    packet.skip = Skip.MALFORMED_HEADER if end > packet.end else Skip.HEADER_CUT_SHORT
    return True


@kernel
def join_network(packet: Packet, tag: int) -> None:
    if tag:
        packet.network = packet.network * 0x1000193 + tag


@kernel
def read_ipv4(address: Address, data: Bytes, at: int) -> None:
    address.high, address.low = 0, IPV4_PREFIX | u32(data, at)


@kernel
def read_ipv6(address: Address, data: Bytes, at: int) -> None:
    address.high, address.low = i64(data, at), i64(data, at + 8)


@kernel
def same_address(one: Address, other: Address) -> bool:
    return one.low == other.low and one.high == other.high


@kernel
def is_group_address(address: Address) -> bool:
    """Multicast or broadcast. Packets carry no netmask, so an IPv4 address ending in .255 counts."""
    if address.high == 0 and address.low >> 32 == 0xFFFF:
        return address.low >> 28 & 0xF == 0xE or address.low & 0xFF == 0xFF
    return address.high >> 56 & 0xFF == 0xFF


@kernel
def is_public_address(address: Address) -> bool:
    """Of one host on the internet. The ranges for documentation count, since they stand for it."""
    if address.high != 0:
        return address.high >> 61 & 7 == 1  # 2000::/3
    is_public = address.low >> 32 == 0xFFFF
    for network, length in _LOCAL_NETWORKS:
        is_public &= (address.low & 0xFFFFFFFF) >> 32 - length != network >> 32 - length
    return is_public


@kernel
def is_icmp(protocol: int) -> bool:
    return protocol in (ICMP, ICMPV6)
