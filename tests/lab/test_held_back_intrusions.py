import pytest

from lab.composed.grid_life import GridLife
from lab.composed.grid_site import CONTROL_PORTS, DAY, HOUR, GridSite
from lab.composed.held_back_intrusions import HELD_BACK

SEEDS = [str(seed) for seed in range(16)]


def addresses(frame):
    """The sender's and the target's, in an ARP, IPv4 or IPv6 frame."""
    return {
        b"\x08\x06": (frame[28:32], frame[38:42]),
        b"\x08\x00": (frame[26:30], frame[30:34]),
        b"\x86\xdd": (frame[22:38], frame[38:54]),
    }[frame[12:14]]


def check(intrusion, site, at):
    site.packets.clear()
    host = intrusion(site, at)
    assert any(host in addresses(frame) for _, frame, _ in site.packets)
    assert all(at <= moment <= at + 8 * HOUR for moment, _, _ in site.packets)


def test_the_seeds_cover_every_sort_of_site():
    sites = [GridSite(seed) for seed in SEEDS]
    assert {site.control_protocol for site in sites} == set(CONTROL_PORTS)
    assert {site.ipv6 for site in sites} == {site.dlms_security[1] for site in sites} == {False, True}
    assert not all(site.sensors for site in sites)
    assert not all(site.workstations for site in sites)


@pytest.mark.parametrize("kind", HELD_BACK)
def test_each_kind_adds_packets_of_the_host_that_it_names(kind):
    for seed in SEEDS:
        site = GridSite(seed)
        check(HELD_BACK[kind], site, site.start + DAY)


def test_each_kind_works_after_a_day_has_been_composed():
    site = GridSite(SEEDS[0])
    GridLife(site).next_day()
    for intrusion in HELD_BACK.values():
        check(intrusion, site, site.start + DAY + HOUR)
