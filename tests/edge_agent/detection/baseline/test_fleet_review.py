from dataclasses import replace

import pytest

from federation.learning.normal_fit import fit_site
from lab.composed import modbus
from lab.composed.grid_site import HOUR, Station
from lab.composed.wire import Session
from models.normal.model import PART, NormalModel
from models.pretrained import shipped_bundle
from runtime.detection_settings import Expected
from tests.edge_agent.detection.baseline.small_site import (
    ADMIN,
    CONCENTRATOR,
    ELSEWHERE,
    LEARNING,
    MASTER,
    METERS,
    OUTSTATIONS,
    SERVER,
    STRANGER,
    SmallSite,
    outline,
)


def bundle_trained_on(site):
    """As by eight sites like it."""
    part = None
    for _ in range(3):
        part = NormalModel.from_vector(fit_site(site.detector.exchanges(), part), sites=8).to_part()
    return replace(shipped_bundle(), parts={PART: part})


@pytest.fixture(scope="module")
def fleets_bundle(learned):
    return bundle_trained_on(learned)


def beacon(site, minutes):
    for minute in range(minutes):
        site.talk(site.now + 60 * minute, METERS[0], ELSEWHERE, 443, 200, 100)


def test_it_judges_in_a_sites_first_hours(tmp_path, fleets_bundle):
    site = SmallSite(tmp_path)
    site.bundle = fleets_bundle
    site.pass_(HOUR + 1800)
    assert not site.incidents()
    site.log_in(site.now, METERS[3], CONCENTRATOR)
    (incident,) = site.incidents()
    assert (incident.kind, incident.severity, incident.judge) == ("device-login", "high", "fleet")
    assert incident.summary.endswith("a meter to a server, which is not done elsewhere in the fleet")


def test_an_intruder_who_was_there_first_is_reported_once_and_not_trained_on(tmp_path, fleets_bundle):
    site = SmallSite(tmp_path)
    beacon(site, 120)
    site.pass_(LEARNING + 900)
    assert not site.incidents()
    before = len(site.detector.exchanges())
    site.bundle, found = fleets_bundle, []
    for _ in range(2):
        beacon(site, 15)
        site.pass_(900)
        found += site.incidents()
    assert outline(found) == [("outside-calls", "high", "10.1.0.1")]
    assert len(site.detector.exchanges()) == before - 1
    site.give_verdict(found[0])
    assert len(site.detector.exchanges()) == before


def test_what_has_passed_is_not_reported_because_a_release_drops_it(site, fleets_bundle, tmp_path_factory):
    without_meters = SmallSite(tmp_path_factory.mktemp("other"))
    without_meters.meters = []
    without_meters.pass_(LEARNING + 900)
    without_meters.incidents()
    for site.bundle in (fleets_bundle, bundle_trained_on(without_meters)):
        site.pass_(900)
        assert not site.incidents()


def switch(site, client, outstation):
    site.command(site.now + 100, client, outstation, lambda link: link.switch(3))


@pytest.fixture(scope="module")
def switching_bundle(tmp_path_factory):
    switching = SmallSite(tmp_path_factory.mktemp("switching"))
    switch(switching, MASTER, OUTSTATIONS[0])
    switching.pass_(LEARNING + 900)
    switching.incidents()
    return bundle_trained_on(switching)


def first_hours(folder, bundle, deed, **settings):
    site = SmallSite(folder)
    site.bundle, site.settings = bundle, {"learning_hours": 24} | settings
    deed(site)
    site.pass_(2 * HOUR)
    return site.incidents()


def stranger_switches(site):
    for client in (MASTER, STRANGER):
        switch(site, client, OUTSTATIONS[1])


def stranger_polls(site):
    for minute in range(5, 100, 10):
        site.command(site.now + 60 * minute, STRANGER, OUTSTATIONS[0], Station.poll)


def master_switches_slowly(site):
    for turn in range(12):
        site.command(site.now + 500 * turn, MASTER, OUTSTATIONS[turn % 3], lambda link: link.switch(3))


def master_stops_a_station_that_does_not_answer(site):
    site.talk(site.now + 100, MASTER, OUTSTATIONS[0], 502, *modbus.Link().exchange((b"\x08\0\4\0\0", b"")))


def master_asks_for_what_is_not_there(site):
    for turn in range(15):
        turns = modbus.Link().exchange(modbus.refused(modbus.read(1000 * turn, 1)))
        site.talk(site.now + 400 * turn, MASTER, OUTSTATIONS[0], 502, *turns)


def admin_copies_to_the_master(site):
    site.talk(site.now + 100, ADMIN, MASTER, 445, 180, 250)


def admin_searches_slowly(site):
    for turn in range(6):
        Session(site, site.now + 400 * turn, ADMIN, METERS[turn], 23).knock(2)


def server_tunnels_through_names(site):
    for turn in range(200):
        site.ask(site.now + 20 * turn, SERVER, CONCENTRATOR, 53, 200, 150)


@pytest.mark.parametrize(
    ("deed", "source", "why"),
    [
        (stranger_switches, "10.0.0.66", "a host other than the master"),
        (stranger_polls, "10.0.0.66", "a host other than the master"),
        (master_switches_slowly, "10.0.0.20", "most of the fleet makes at most 2 such changes a day"),
        (master_stops_a_station_that_does_not_answer, "10.0.0.20", "not done elsewhere"),
        (master_asks_for_what_is_not_there, "10.0.0.20", "refused far more often"),
        (admin_copies_to_the_master, "10.0.0.30", "not done by that service elsewhere"),
        (admin_searches_slowly, "10.0.0.30", "tries many hosts or ports"),
        (server_tunnels_through_names, "10.0.0.40", "than elsewhere in the fleet"),
    ],
)
def test_misuse_is_found_where_masters_switch(tmp_path, switching_bundle, deed, source, why):
    (incident,) = first_hours(tmp_path, switching_bundle, deed)
    assert (incident.src_ip, incident.judge) == (source, "fleet")
    assert why in incident.steps[0].why


def test_a_sites_own_monitoring_is_not_reported(tmp_path, fleets_bundle):
    def monitor(site):
        for minute in range(0, 120, 30):
            for device in (*OUTSTATIONS, *METERS[:4]):
                site.ping(site.now + 60 * minute, SERVER, device, True)
                site.ask(site.now + 60 * minute + 1, SERVER, device, 161, 60, 90)

    assert not first_hours(tmp_path, fleets_bundle, monitor)


def test_a_meter_may_not_use_a_service_that_only_other_devices_use(tmp_path, tmp_path_factory):
    def report(site, devices=OUTSTATIONS):
        for device in devices:
            site.talk(site.now + 100, device, SERVER, 5683, 100, 50)

    reporting = SmallSite(tmp_path_factory.mktemp("reporting"))
    report(reporting)
    reporting.pass_(LEARNING + 900)
    reporting.incidents()
    found = first_hours(
        tmp_path, bundle_trained_on(reporting), lambda s: report(s, [*OUTSTATIONS, METERS[0]])
    )
    assert outline(found) == [("new-pair", "medium", "10.1.0.1")]


def test_what_the_operator_expects_is_not_reported(tmp_path, fleets_bundle):
    expected = [Expected(client="10.0.0.20", server="outstation", service="modbus", actions=["control"])]
    assert not first_hours(tmp_path, fleets_bundle, master_switches_slowly, expected=expected)


def test_a_habit_of_this_site_alone_is_reported_once_and_not_for_each_device(tmp_path, fleets_bundle):
    site = SmallSite(tmp_path)
    site.bundle, site.settings, found = fleets_bundle, {"learning_hours": 24}, []
    for outstation in OUTSTATIONS:
        switch(site, MASTER, outstation)
        site.pass_(2 * HOUR)
        found += site.incidents()
    assert outline(found) == [("first-change", "high", "10.0.0.20")]
