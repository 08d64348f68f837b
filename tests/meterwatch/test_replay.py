"""`replay` and `evaluate --captures`, on networks that the shipped model has never seen."""

import json
import shutil
from argparse import ArgumentParser
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace

import pytest

from feature_extractor.errors import InputError
from lab.composed import dlms
from meterwatch.commands import replay
from tests.feature_extractor.protocols.conftest import Grid
from tests.meterwatch import test_train

SCAN, QUIET = "captures/attack/sanders/synscan.pcapng", "captures/benign/lemay"


def run(command, *arguments):
    """In this process. `replay` is not among typer's commands."""
    if command != "replay":
        return test_train.run(command, *arguments)
    replay.add_arguments(parser := ArgumentParser())
    with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
        replay.replay(**vars(parser.parse_args(list(map(str, arguments)))))
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())


def test_a_real_scan_is_one_probe_alert(shared_data):
    (alert,) = map(json.loads, run("replay", shared_data / SCAN, "--json").stdout.splitlines())
    assert (alert["event_type"], alert["alert"]["category"], alert["src_ip"]) == (
        "alert",
        "probe",
        "172.16.0.8",
    )
    assert "SYN scan of" in run("replay", shared_data / SCAN).stdout


def test_a_real_control_network_is_quiet(shared_data):
    result = run("replay", shared_data / QUIET)
    assert result.stdout == "" and "no incidents" in result.stderr


def test_an_agents_settings_can_be_tried_out(tmp_path):
    grid, config = Grid(tmp_path / "grid.pcap"), tmp_path / "agent.toml"
    grid.do(range(5), dlms.action(dlms.BREAKER, 1), dlms.DONE)
    grid.wire.write(grid.path)
    config.write_text("[detection.metering]\nmeters_per_minute = 5\n")
    assert run("replay", grid.path).stdout == ""
    assert "Disconnect of 5 meters" in run("replay", grid.path, "--config", config).stdout
    for text, complaint in [
        ("head_ends = ['10.0.0']", "'10.0.0' does not appear"),
        ("rejections = 0", "rejections"),
        ("meters_per_minite = 5", "did you mean"),
        ("maintenance = [{start = 2027-01-02T00:00:00Z, end = 2027-01-01T00:00:00Z}]", "must end after"),
    ]:
        config.write_text(f"[detection.metering]\n{text}\n")
        with pytest.raises(InputError, match=complaint):
            run("replay", grid.path, "--config", config)


def test_an_agents_capture_filter_applies_to_a_replay(shared_data, tmp_path):
    (tmp_path / "agent.toml").write_text("capture.filter = 'not host 172.16.0.8'")
    assert "no incidents" in run("replay", shared_data / SCAN, "--config", tmp_path / "agent.toml").stderr


def test_evaluate_counts_hits_misses_and_false_incidents(shared_data, tmp_path):
    for network in ("right", "wrong", "mislabelled"):
        (tmp_path / network).mkdir()
        shutil.copy(shared_data / SCAN, tmp_path / network / "scan")
    (tmp_path / "manifest.csv").write_text(
        "path,label,attacker\nright/scan,probe,172.16.0.8\nwrong/scan,dos,172.16.0.8\nmislabelled/scan,normal,\n"
    )
    networks = json.loads(run("evaluate", "--captures", tmp_path, "--json").stdout)["network"]
    results = {name: (n["found"], n["right_class"], n["false_incidents"]) for name, n in networks.items()}
    assert results == {"right": (1, 1, 0), "wrong": (1, 0, 0), "mislabelled": (0, 0, 1)}
    assert networks["right"]["attack_connections"] == networks["mislabelled"]["normal_connections"] == 1994
    assert "false incident in" in run("evaluate", "--captures", tmp_path).stdout


def test_leaving_a_network_out_keeps_its_labels_from_the_model(shared_data, tmp_path):
    """Were these labels learned, the scan would pass as normal."""
    (tmp_path / "site").mkdir()
    shutil.copy(shared_data / SCAN, tmp_path / "site" / "scan")
    (tmp_path / "manifest.csv").write_text("path,label\n" + "site/scan,normal\n" * 5)
    report = json.loads(run("evaluate", "--captures", tmp_path, "--leave-one-out", "--json").stdout)
    assert report["total"]["all"]["false_incidents"] == 5
