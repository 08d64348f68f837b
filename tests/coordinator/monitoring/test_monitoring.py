import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.console_data import fill
from coordinator.fleet.sites import gateways_at
from coordinator.incidents.mutes import MuteRequest, NewMute, create_mute, list_mutes
from coordinator.monitoring.gateways import AgentRequest, list_agents
from coordinator.monitoring.sensor_alerts import SensorMonitor, outage
from federation.protocol.health import Health
from runtime.feeds import delivery
from tests.coordinator.console import sqlite_only

SILENT_AFTER = 760
RULES = Path(__file__).parents[3] / "docs" / "prometheus-rules.yml"


def states(store):
    with store.read() as connection:
        return [(agent.id, agent.state) for agent in list_agents(connection, AgentRequest()).items]


def changes(watch, now):
    return sorted((alert.agent_id, alert.kind, not alert.cleared_at) for alert in watch.check(now))


def health(**values):
    return {"health": Health(**{"uptime": 900, "packets_per_second": 9} | values).model_dump()}


def test_each_fault_is_raised_once_and_cleared(store):
    now = time.time()
    watch = SensorMonitor(store.database, SILENT_AFTER, started_at=0)
    assert changes(watch, now) == []
    for kind, state, fault in (
        ("silent", "blind", {"last_seen": now - 800}),
        ("no_packets", "blind", health(packets_per_second=0)),
        ("dropping", "degraded", health(dropped_share=0.2)),
        ("table_full", "degraded", health(flow_table_share=1)),
        ("wrong_clock", "degraded", {"clock_offset": -now}),
        ("losing_incidents", "degraded", health(lost_incidents=4, queued_incidents=900)),
        ("problem", "degraded", health(problems=["eth0 is down"])),
    ):
        store.change_gateway("south", **fault)
        assert changes(watch, now) == [("south", kind, True)]
        assert changes(watch, now) == []
        assert states(store)[0] == ("south", state)
        store.change_gateway("south", last_seen=now, clock_offset=0, **health())
        assert changes(watch, now) == [("south", kind, False)]
    for harmless in (health(packets_per_second=0, uptime=3), health(packets_per_second=0, capturing=False)):
        store.change_gateway("south", **harmless)
        assert changes(watch, now) == []


@sqlite_only
def test_the_coordinators_own_downtime_is_no_silence_of_the_fleet(store):
    restart = time.time() + 5000
    watch = SensorMonitor(store.database, SILENT_AFTER, started_at=restart)
    store.change_gateway("south", last_seen=time.time() - 2000)  # it had stopped while the others were heard
    assert changes(watch, restart + 10) == [("south", "silent", True)]
    assert len(changes(watch, restart + 800)) == 2
    assert changes(SensorMonitor(store.database, SILENT_AFTER, started_at=restart + 900), restart + 910) == []


def test_a_broker_that_is_down_is_named_once_and_no_gateway_is_blamed(store):
    now = time.time()
    monitor = SensorMonitor(store.database, SILENT_AFTER, started_at=0)
    assert monitor.check(now) == monitor.check(now + 5, "refused") == []
    (alert,) = monitor.check(now + 60, "refused")
    assert monitor.check(now + 5000, "refused") == []
    with store.read() as connection:
        assert "broker: refused" in alert.detail == outage(connection)
    assert {state for _, state in states(store)} == {"unknown"}
    assert changes(monitor, now + 5010) == [("Fleet", "broker_down", False)]
    for name in ("north-1", "north-2"):
        store.change_gateway(name, last_seen=now + 5500)
    assert changes(monitor, now + 5800) == [("south", "silent", True)]


def test_a_revoked_gateway_is_given_no_advice(store, api):
    store.change_gateway("south", last_seen=1)
    SensorMonitor(store.database, SILENT_AFTER, started_at=0).check(time.time())
    assert api.get("/agents/south").json()["alerts"]
    assert api.post("/agents/south/revoke").json()["alerts"] == []


def test_sites_match_in_any_case_and_are_not_mixed_with_a_gateway_of_their_name(store, api):
    store.enrol("north", "Århus")
    assert api.put("/agents/south/site", json={"site": "århus"}).json()["site"] == "Århus"
    for search in ("q=åRH", "site=ÅRHUS"):
        assert {agent["id"] for agent in api.get(f"/agents?{search}").json()["items"]} == {"north", "south"}
    with store.read() as connection:
        assert sorted(gateways_at(connection, "north")) == ["north-1", "north-2"]
        assert gateways_at(connection, "South") == ["south"]


def test_maintenance_holds_a_sensor_alert_back_until_it_ends(store):
    now = time.time()
    watch = SensorMonitor(store.database, SILENT_AFTER, started_at=0)
    with store.write() as connection:
        create_mute(connection, NewMute(reason="work", site="North", end=now + 100), "ana", now)
        create_mute(
            connection, NewMute(reason="scans", site="south", category="probe", end=now + 100), "ana", now
        )
    for name in ("north-1", "south"):
        store.change_gateway(name, **health(packets_per_second=0))
    assert changes(watch, now) == [("south", "no_packets", True)]
    assert dict(states(store))["north-1"] == "maintenance"
    assert changes(watch, now + 101) == [("north-1", "no_packets", True)]
    with store.read() as connection:
        assert [mute.hidden for mute in list_mutes(connection, MuteRequest(), now).items] == [0, 1]


def test_gateways_rounds_and_releases_page_through(store, api):
    fill(store.database, incidents=0, gateways=5, rounds=3, now=time.time())
    first = api.get("/agents?q=GW-&limit=3").json()
    second = api.get("/agents", params={"q": "GW-", "limit": 3, "cursor": first["next"]}).json()
    assert (len({agent["id"] for agent in first["items"] + second["items"]}), second["next"]) == (5, None)

    newest = api.get("/rounds?limit=1").json()["items"][0]
    assert (newest["participants"], newest["upload_bytes"]) == ({"accepted": 4, "rejected": 1}, 26_000)
    assert "points away" in api.get(f"/rounds/{newest['id']}/participants").json()["items"][0]["reason"]
    assert api.get("/rollout").json()["gateways_by_version"] == {"3": 4, "2": 1, "0": 3}

    current = api.post("/rollout/roll-back", json={"version": 1}).json()["current"]
    assert (current["version"], current["parent_version"], current["pinned"]) == (4, 1, True)
    assert not api.put("/rollout/pin", json={"pinned": False}).json()["current"]["pinned"]
    assert api.post("/rollout/roll-back", json={"version": 4}).status_code == 409


@sqlite_only
def test_metrics_hold_what_the_example_rules_ask_for(store, running):
    delivery._line_counts()  # as the first feed does
    store.change_gateway("south", **health(dropped_share=0.5))
    text = running.client("viewer").get("/metrics").text
    families = {family.name: family for family in text_string_to_metric_families(text)}
    dropped = {
        sample.labels["gateway"]: sample.value
        for sample in families["meterwatch_gateway_dropped_share"].samples
    }
    assert dropped == {"north-1": 0, "north-2": 0, "south": 0.5}
    asked = set(re.findall(r"meterwatch_\w+", RULES.read_text()))
    of_agents = {f"meterwatch_agent_{name}" for name in Health.model_fields}
    assert {name.removesuffix("_total") for name in asked} <= set(families) | of_agents


def test_prometheus_accepts_the_example_rules():
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    checked = subprocess.run(["promtool", "check", "rules", RULES], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
