"""Link layers, tunnels, extension headers and fragments."""

import struct
import subprocess

import pytest
from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III
from scapy.contrib.geneve import GENEVE
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.contrib.mpls import MPLS
from scapy.layers.dot11 import Dot11, Dot11QoS, RadioTap
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, fragment6
from scapy.layers.l2 import ARP, GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Dot3
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.vxlan import VXLAN

from tests.feature_extractor.traces import (
    ETHERNET,
    RAW_IP,
    ether,
    exchange,
    has,
    interface,
    ip,
    merged,
    packet_blocks,
    section,
    udp,
)

V6 = {"client": "2001:db8::1", "server": "2001:db8::2"}
MAC = "02:00:00:00:00:03"


def outer(**fields):
    return ether() / ip("192.0.2.1", "192.0.2.2", **fields)


def nflog(packet):
    prefix = struct.pack("<HH", 7, 10) + b"in\0\0"
    return bytes([2, 0, 0, 0]) + prefix + struct.pack("<HH", len(packet) + 4, 9) + bytes(packet)


def wifi(packet):
    header = Dot11(type=2, subtype=8, addr1=MAC, addr2=MAC, addr3=MAC) / Dot11QoS()
    return RadioTap() / header / LLC() / SNAP() / packet


WRAPPINGS = {
    "Ethernet": (ETHERNET, lambda packet: ether() / packet),
    "Ethernet with padding": (ETHERNET, lambda packet: bytes(ether() / packet) + bytes(18)),
    "VLAN": (ETHERNET, lambda packet: ether() / Dot1Q(vlan=7) / packet),
    "QinQ": (ETHERNET, lambda packet: ether() / Dot1AD(vlan=3) / Dot1Q(vlan=7) / packet),
    "LLC/SNAP": (ETHERNET, lambda packet: Dot3(src=MAC, dst=MAC) / LLC() / SNAP() / packet),
    "SLL": (113, lambda packet: CookedLinux() / packet),
    "SLL2": (276, lambda packet: CookedLinuxV2() / packet),
    "loopback": (0, lambda packet: b"\2\0\0\0" + bytes(packet)),
    "loopback, big-endian": (108, lambda packet: (2 if IP in packet else 24).to_bytes(4) + bytes(packet)),
    "loopback with an ethertype": (0, lambda packet: b"\x0f\0\x08\0" + bytes(packet)),
    "PPP": (9, lambda packet: b"\xff\x03\0\x21" + bytes(packet)),
    "PPP, compressed": (9, lambda packet: b"\x21" + bytes(packet)),
    "PPPoE": (ETHERNET, lambda packet: ether() / PPPoE() / PPP() / packet),
    "Cisco HDLC": (104, lambda packet: b"\x0f\0\x08\0" + bytes(packet)),
    "MPLS": (ETHERNET, lambda packet: ether() / MPLS(s=0) / MPLS(s=1) / packet),
    "NFLOG": (239, nflog),
    "pflog": (117, lambda packet: bytes([61, 2 if IP in packet else 24]).ljust(64, b"\0") + bytes(packet)),
    "HSR": (ETHERNET, lambda packet: ether(type=0x892F) / (bytes(4) + bytes(ether() / packet)[12:])),
    "PPI": (192, lambda packet: struct.pack("<HHI", 0, 8, ETHERNET) + bytes(ether() / packet)),
    "radiotap": (127, wifi),
    "GRE": (ETHERNET, lambda packet: outer() / GRE(key_present=1, chksum_present=1) / packet),
    "ERSPAN II": (ETHERNET, lambda p: outer() / GRE(seqnum_present=1) / ERSPAN_II() / ether() / p),
    "ERSPAN III": (ETHERNET, lambda p: outer() / GRE(seqnum_present=1) / ERSPAN_III() / ether() / p),
    "VXLAN": (ETHERNET, lambda p: outer() / UDP(dport=4789) / VXLAN(flags=8, vni=9) / ether() / p),
    "Geneve": (
        ETHERNET,
        lambda p: outer() / UDP(sport=50000, dport=6081) / GENEVE(proto=0x6558, vni=9) / ether() / p,
    ),
    "GTP-U": (ETHERNET, lambda p: outer() / UDP(dport=2152) / GTP_U_Header(gtp_type=255) / p),
    "GTP-U with an extension": (
        ETHERNET,
        lambda p: outer() / UDP(dport=2152) / GTP_U_Header(gtp_type=255) / GTPPDUSessionContainer() / p,
    ),
    "IP in IPv4": (ETHERNET, lambda packet: outer() / packet),
    "IP in IPv6": (RAW_IP, lambda packet: ip("2001:db8::8", "2001:db8::9") / packet),
}
# An 802.15.4 header, then IPv6 and UDP with the addresses left out and the ports shortened.
MESH_FRAME = bytes.fromhex("41cc01cdab 0200000000741200 0100000000741200 7e33 f3120000") + b"reading"
MESH_WRAPPINGS = [
    (230, b"", b""),
    (195, b"", bytes(2)),
    (283, bytes.fromhex("00001400 0300 0300 0b000000 0000 0100 02000000"), bytes(4)),
]


@pytest.mark.parametrize("hosts", [{}, V6], ids=["IPv4", "IPv6"])
@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_connection_has_the_same_features_in_every_wrapping(name, hosts, extract):
    (link_type, wrap), packets = WRAPPINGS[name], exchange(**hosts)
    plain = extract(packets)
    wrapped = extract([(at, wrap(packet)) for at, packet in packets], link_type=link_type)
    has(plain.row, flag="SF", src_bytes=5, dst_bytes=7, src_packets=5, dst_packets=3)
    assert wrapped.row == plain.row and (wrapped.batch.features == plain.batch.features).all()


def test_tshark_reads_our_wrappings_as_we_mean_them():
    frames = [(link_type, wrap(exchange()[3][1])) for link_type, wrap in WRAPPINGS.values()]
    frames += [(link_type, head + MESH_FRAME + tail) for link_type, head, tail in MESH_WRAPPINGS]
    parts = (section() + interface(link_type) + packet_blocks([(0, frame)]) for link_type, frame in frames)
    command = ["tshark", "-n", "-r", "-", "-o", "wpan.802154_fcs_ok:FALSE", "-Tfields"]
    lines = subprocess.check_output([*command, "-etcp.len", "-edata.len"], input=b"".join(parts))
    sizes = [line.strip().partition("\t")[0] for line in lines.decode().splitlines()]
    assert dict(zip(WRAPPINGS, sizes, strict=False)) == dict.fromkeys(WRAPPINGS, "5")
    assert sizes[len(WRAPPINGS) :] == ["7"] * len(MESH_WRAPPINGS)


def test_32_headers_are_read_and_no_more(extract):
    packet = udp()[1]
    for _ in range(30):
        packet = ip("192.0.2.1", "192.0.2.2") / packet
    result = extract([(0, packet), (0, ip() / packet)])
    assert result.row["src_packets"] == 1 and result.totals.skipped == {"nested too deep": 1}


def test_a_tunnel_port_hides_nothing(extract):
    has(extract([udp(port=4789, payload=b"no tunnel at all")]).row, dst_port=4789, src_bytes=16)


def test_the_same_ends_on_two_vlans_are_two_connections_but_a_reply_may_change_vlan(extract):
    def tagged(vlan_of):
        return [(at, ether() / Dot1Q(vlan=vlan_of(packet)) / packet) for at, packet in exchange()]

    both = extract(merged(tagged(lambda _: 10), tagged(lambda _: 20)), link_type=ETHERNET)
    assert [(row["flag"], row["src_packets"], row["dst_packets"]) for row in both.rows] == [("SF", 5, 3)] * 2
    has(extract(tagged(lambda packet: packet.sport % 7), link_type=ETHERNET).row, flag="SF", dst_packets=3)


@pytest.mark.parametrize(
    "headers",
    [
        ip(*V6.values()) / IPv6ExtHdrHopByHop(),
        ip(*V6.values()) / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / IPv6ExtHdrFragment(),
        ip(options=[IPOption_NOP()] * 8),
    ],
    ids=["hop-by-hop", "a chain", "IPv4 options"],
)
def test_udp_behind_extension_headers_is_one_record(headers, extract):
    row = extract([(0, headers / UDP(sport=40000, dport=5683) / b"coap")]).row
    has(row, protocol_type="udp", src_ip=headers.src, dst_port=5683, src_bytes=4)


def test_offloading_changes_nothing(extract):
    offloaded = exchange()
    for _, packet in offloaded:
        packet[IP].len, packet[IP].chksum, packet[TCP].chksum = 0, 0, 0xBAD
    assert extract(offloaded).row == extract(exchange()).row


def fragments(version):
    datagram = UDP(sport=40000, dport=5000) / bytes(3000)
    if version == 4:
        return fragment(ip() / datagram, 1200)
    return fragment6(ether() / ip(*V6.values()) / IPv6ExtHdrFragment(id=7) / datagram, 1280)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 1, 0, 2)])
@pytest.mark.parametrize("version", [4, 6])
def test_fragments_in_any_order_are_one_datagram(version, order, extract):
    pieces = fragments(version)
    result = extract([(0, pieces[n]) for n in order], link_type=RAW_IP if version == 4 else ETHERNET)
    has(result.row, src_bytes=3000, src_packets=1, wrong_fragment=0)
    assert result.totals.used == len(order)


def test_an_incomplete_datagram_counts_only_if_its_head_was_seen(extract):
    head, _, tail = fragments(4)
    has(extract([(0, head)]).row, dst_port=5000, src_bytes=1192)
    assert extract([(0, tail)]).totals.skipped == {"incomplete fragment": 1}


def test_teardrop_and_ping_of_death_are_wrong_fragments(extract):
    teardrop = [ip(flags="MF") / UDP(sport=9, dport=9) / bytes(28), ip(frag=3, proto=17) / bytes(4)]
    oversized = [ip(flags="MF") / ICMP() / bytes(1472), ip(frag=8189, proto=1) / bytes(400)]
    assert extract([(0, piece) for piece in teardrop]).row["wrong_fragment"] == 2
    assert extract([(0, piece) for piece in oversized]).row["wrong_fragment"] == 1


def test_endless_fragments_cannot_fill_the_table(extract):
    tail = bytearray(bytes(fragments(4)[2]))
    strays = [(0, bytes(tail[:4] + number.to_bytes(2) + tail[6:])) for number in range(2, 5000)]
    result = extract(strays + [(0, piece) for piece in fragments(4)])
    assert result.row["src_bytes"] == 3000 and result.totals.skipped == {"incomplete fragment": len(strays)}


@pytest.mark.parametrize(("link_type", "head", "tail"), MESH_WRAPPINGS, ids=["plain", "checksum", "TAP"])
def test_compressed_ipv6_in_a_mesh_frame(link_type, head, tail, extract):
    row = extract([(0, head + MESH_FRAME + tail)], link_type=link_type).row
    has(row, src_ip="fe80::212:7400:0:1", dst_ip="fe80::212:7400:0:2", src_port=61617, dst_port=61618)
    has(row, src_bytes=7)


def test_each_skipped_frame_has_a_named_reason(extract):
    frames = [
        ether() / ARP(hwsrc=MAC, psrc="10.0.0.1", pdst="10.0.0.2"),
        ether(type=0x88CC) / bytes(40),
        ether() / ip(proto=50) / bytes(40),
        ether() / ip(ihl=2) / UDP(),
        ether() / ip() / TCP(dataofs=15),
        ether() / ip() / TCP(),
    ]
    assert extract([(0, frame) for frame in frames], link_type=ETHERNET).totals.skipped == {
        "arp": 1,
        "not ip": 1,
        "not tcp udp or icmp": 1,
        "malformed header": 2,
    }
    assert extract(exchange(), snap_length=24).totals.skipped == {"header cut short": 8}
