import struct

import pytest
from scapy.layers.dhcp import BOOTP
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_NA, ICMPv6ND_RA, ICMPv6NDOptDstLLAddr, IPv6
from scapy.layers.l2 import ARP, Ether
from scapy.utils import wrpcap

from federation.protocol.packet_scope import PacketScope
from tests.detecting import START, incidents_in, kinds, new_detector
from tests.edge_agent.detection.baseline.small_site import METERS, OUTSTATIONS, STRANGER, SmallSite, outline


def station(number):
    return struct.pack("!HI", 0x0200, number).hex(":")


def arp(owner, address):
    return Ether(src=station(owner), dst=station(0)) / ARP(
        op=2, hwsrc=station(owner), psrc=address, pdst="10.0.0.9"
    )


def neighbour(owner, address):
    message = ICMPv6ND_NA(tgt=address) / ICMPv6NDOptDstLLAddr(lladdr=station(owner))
    return Ether(src=station(owner), dst=station(0)) / IPv6(src=address, dst="fd00::9") / message


def offer(owner, address):
    datagram = IP(src=address, dst="255.255.255.255") / UDP(sport=67, dport=68) / BOOTP(op=2)
    return Ether(src=station(owner), dst=station(0)) / datagram


def advertisement(owner, address):
    return Ether(src=station(owner), dst=station(0)) / IPv6(src=address, dst="ff02::1") / ICMPv6ND_RA()


def on_link(tmp_path, frames, learning_hours, times=None):
    """By default, one frame every ten minutes."""
    for number, frame in enumerate(frames):
        frame.time = START + (times[number] if times else 600 * number)
    wrpcap(str(tmp_path / "link.pcap"), frames)
    return incidents_in(tmp_path / "link.pcap", new_detector(learning_hours=learning_hours))


@pytest.mark.parametrize(
    ("claim", "address", "other", "kind"),
    [
        (arp, "10.0.0.1", "10.0.0.1", "binding-changed"),
        (neighbour, "fd00::1", "fd00::1", "binding-changed"),
        (offer, "10.0.0.1", "10.0.0.66", "rogue-dhcp"),
        (advertisement, "fe80::1", "fe80::66", "rogue-router"),
    ],
)
def test_claims_on_the_link(tmp_path, claim, address, other, kind):
    usual = [claim(1, address) for _ in range(8)]
    assert not on_link(tmp_path, [*usual, arp(5, "10.0.0.5")], 1)
    assert not on_link(tmp_path, [*usual, claim(2, other)], 24)
    found = on_link(tmp_path, [*usual, claim(2, other), claim(1, address), claim(2, other)], 1)
    (incident,) = found
    assert (incident.kind, incident.src_ip) == (kind, other) and station(2) in incident.summary


def test_taking_over_a_live_address_needs_no_learning_period(tmp_path):
    frames = [arp(2, "10.0.0.66"), arp(1, "10.0.0.1"), arp(2, "10.0.0.1")]
    (incident,) = on_link(tmp_path, frames, 24)
    assert (incident.kind, incident.src_ip, incident.dest_ip) == ("binding-changed", "10.0.0.66", "10.0.0.1")
    assert incident.summary == (f"10.0.0.66 claimed 10.0.0.1 (from {station(2)}): {station(1)} had it")
    assert PacketScope.of(incident).addresses == ("10.0.0.1",)


def test_one_station_that_takes_many_addresses_is_one_incident(tmp_path):
    frames = [arp(2, "10.0.0.66")]
    for number in (1, 3, 4):
        frames += [arp(10 + number, f"10.0.0.{number}"), arp(2, f"10.0.0.{number}")]
    (incident,) = on_link(tmp_path, frames, 24)
    assert incident.summary.startswith("10.0.0.66 claimed the addresses of 10.0.0.1 and 2 other hosts")
    assert (incident.sources, incident.targets) == (1, 3)
    scope = PacketScope.of(incident)
    assert (scope.addresses, scope.protocol) == ((), 0)  # all ARP


def test_stations_that_fight_over_addresses_are_one_incident(tmp_path):
    frames = [arp(number, f"10.0.0.{number}") for number in range(1, 7)]
    frames += [arp(number, f"10.0.0.{number + 3}") for number in (1, 2, 3)]
    (incident,) = on_link(tmp_path, frames, 24, times=range(9))
    assert incident.summary.startswith("10.0.0.1 and 2 other hosts claimed the addresses of 10.0.0.4 and 2")


def test_no_victim_is_taken_for_an_impersonator_without_an_address(tmp_path):
    frames = []
    for number in (1, 3, 4):
        frames += [arp(10 + number, f"10.0.0.{number}"), arp(2, f"10.0.0.{number}")]
    (incident,) = on_link(tmp_path, frames, 24)
    assert incident.summary.startswith("10.0.0.1 and 2 other hosts were claimed by another")


def test_an_impersonator_is_known_by_its_frames_if_it_never_announced_itself(tmp_path):
    ask = Ether(src=station(2), dst=station(0)) / IP(src="10.0.0.66", dst="10.0.0.1") / UDP(sport=40000)
    answer = Ether(src=station(1), dst=station(0)) / IP(src="10.0.0.1", dst="10.0.0.66") / UDP(dport=40000)
    frames = [ask / b"?", answer / b"!", *(arp(owner, "10.0.0.1") for owner in (1, 1, 2))]
    (incident,) = on_link(tmp_path, frames, 0.5, times=[0, 1, 1000, 2000, 2100])
    assert (incident.src_ip, incident.dest_ip) == ("10.0.0.66", "10.0.0.1")


def test_a_swapped_meter_is_no_incident_unless_the_old_one_is_still_there(site):
    old, new = site.hardware_of(METERS[0]), b"\x02" + bytes(5)
    site.claim(site.now, METERS[0], old)
    site.pass_(1800)
    site.claim(site.now, METERS[0], new)
    assert not site.incidents()
    site.claim(site.now, METERS[0], old)
    site.claim(site.now + 5, METERS[0], new)
    assert kinds(site.incidents()) == ["binding-changed"]


def test_an_outstations_address_is_guarded_while_learning_though_it_seldom_announces_it(tmp_path):
    site = SmallSite(tmp_path)
    site.claim(site.now, OUTSTATIONS[0])
    site.claim(site.now + 3000, STRANGER)
    site.claim(site.now + 3005, OUTSTATIONS[0], site.hardware_of(STRANGER))
    site.pass_(3600)
    assert outline(site.incidents()) == [("binding-changed", "high", "10.0.0.66")]
