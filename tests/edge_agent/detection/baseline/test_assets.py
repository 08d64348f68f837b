from edge_agent.detection.baseline.asset_log import AssetLog
from lab.composed import modbus
from lab.composed.grid_site import HOUR
from tests.detecting import host
from tests.edge_agent.detection.baseline.small_site import HEAD_END, MASTER, OUTSTATIONS, SmallSite


def test_each_host_is_listed_with_its_role(site):
    identify = modbus.Link().exchange(modbus.identify("Acme", "RTU-1", "1.0"))
    site.talk(site.now, MASTER, OUTSTATIONS[0], modbus.PORT, *identify)
    site.incidents()
    assets = {asset.address: asset for asset in site.start_detector().assets()}
    roles = {"1": "server", "10": "head-end", "20": "master", "30": "workstation", "40": "workstation"}
    assert {last: assets[f"10.0.0.{last}"].role for last in roles} == roles and len(assets) == 48
    outstation, meter = assets["10.0.1.1"], assets["10.1.0.40"]
    assert outstation[2:] == (
        "outstation", 1_750_000_060, site.now, site.hardware_of(OUTSTATIONS[0]).hex(":"), "modbus", "tcp/502",
        "Acme RTU-1 1.0", False, False,
    )  # fmt: skip
    assert (meter.role, meter.protocols, meter.weak) == ("meter", "dlms", True)


def test_many_hosts_of_a_role_share_a_relation(site):
    pairs = {
        (each.client, each.server, each.protocol, each.action) for each in site.start_detector().relations()
    }
    assert {("10.0.0.10", "meter", "dlms", "read"), ("10.0.0.20", "10.0.1.3", "tcp/502", "")} <= pairs


def test_only_changes_are_handed_out(site):
    def changes_after(seconds, **mishap):
        site.pass_(seconds, **mishap)
        for batch in site.batches():
            detector.examine(batch)
        return detector.asset_changes(100)

    detector = site.start_detector()
    assert len(detector.asset_changes(30)) + len(detector.asset_changes(30)) == 48
    assert len(detector.relation_changes(1000)) == len(detector.relations())
    assert not changes_after(900) and not detector.relation_changes(1000)
    site.meters.append(host("10.1.9.9"))
    assert [asset.address for asset in changes_after(900)] == ["10.1.9.9"]
    assert [asset.silent for asset in changes_after(3600, silent=range(12))] == [True] * 12


def test_the_log_joins_addresses_by_hardware_but_gives_no_host_a_routers(tmp_path):
    site, log = SmallSite(tmp_path), AssetLog()
    site.hardware = dict.fromkeys([*OUTSTATIONS, site.router], b"\x02" * 6)
    site.claim(site.now, HEAD_END)
    site.claim(site.now, host("10.0.0.11"), site.hardware_of(HEAD_END))
    site.pass_(900)
    for batch in site.batches():
        log.add(batch)
    rows = {row["address"]: row for row in log.rows()}
    assert (rows["10.0.0.10"]["other_addresses"], rows["10.0.1.1"]["hardware_address"]) == ("10.0.0.11", "")


def test_a_relation_counts_its_refusals_across_a_restart(site):
    requests = modbus.read(), modbus.refused(modbus.read(900)), modbus.refused(modbus.read(901))
    site.talk(site.now, MASTER, OUTSTATIONS[0], modbus.PORT, *modbus.Link().exchange(*requests))
    site.pass_(7 * HOUR)  # until everything is saved again
    site.incidents()
    assert site.start_detector()._baseline.tables.rows("relations")["refused"].sum() == 2
