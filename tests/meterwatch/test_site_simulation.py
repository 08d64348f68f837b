"""`simulate --captures`, and `replay` with the bundle that it gives."""

import json
import shutil

import pytest

from feature_extractor.errors import InputError
from lab.composed.grid_site import HOUR, PCAP_HEADER, Station
from tests.edge_agent.detection.baseline.small_site import MASTER, OUTSTATIONS, SmallSite
from tests.meterwatch.test_replay import run


def capture(path, hours, restarts):
    site = SmallSite(path.parent)
    site.meters = site.meters[:5]
    if restarts:
        site.command(site.now + HOUR / 2, MASTER, OUTSTATIONS[0], Station.restart)
    site.pass_(hours * HOUR)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        site.flush(file)
    return path


def fleet(folder, hours=7, restarts=False):
    capture(folder / "north" / "day.pcap", hours, restarts)
    for name in ("south", "west"):
        shutil.copytree(folder / "north", folder / name)
    return folder


@pytest.mark.parametrize("restarts", [False, True])
def test_a_command_is_an_incident_only_for_a_fleet_that_does_not_send_it(tmp_path, restarts):
    sites, bundle = fleet(tmp_path / "sites", restarts=restarts), tmp_path / "bundle"
    learned = json.loads(run("simulate", "--captures", sites, "-o", bundle, "--json").stdout)
    assert ("head-ends and masters restart meters and outstations" in learned["usual"]) == restarts
    assert learned["upload_bytes"] < 30_000
    found = run("replay", capture(tmp_path / "new.pcap", 2, restarts=True), "--model", bundle).stdout
    assert ("not done elsewhere in the fleet" in found) != restarts


def test_too_little_to_learn_from_is_an_error_that_says_so(tmp_path):
    with pytest.raises(InputError, match="3 sites or more, and holds 0"):
        run("simulate", "--captures", tmp_path)
    with pytest.raises(InputError, match="too little traffic"):
        run("simulate", "--captures", fleet(tmp_path, hours=1))
    (tmp_path / "east").mkdir()
    with pytest.raises(InputError, match="east: this folder holds no pcap"):
        run("simulate", "--captures", tmp_path)
