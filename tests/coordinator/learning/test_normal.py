"""The model of normal in the rounds, with the gateways' own code and made-up exchanges."""

import numpy as np
import pytest

from benchmarks.loop.in_process import in_process
from benchmarks.loop.traffic import compose
from coordinator.learning.comparison import compare_releases
from coordinator.learning.release_history import normal_of
from models.normal.exchanges import Activity, Party
from models.normal.model import NormalModel
from tests.models.exchanges import exchange

READS = exchange(Party.CONTROLLER, Party.DEVICE, Activity.READ, 1)
LOGS_IN = exchange(Party.DEVICE, Party.CONTROLLER, Activity.LOGIN, 22)


@pytest.mark.parametrize("encrypted", [False, True], ids=["robust", "encrypted"])
def test_a_quorum_of_sites_trains_it_and_one_site_makes_nothing_usual(tmp_path, encrypted):
    with in_process(tmp_path, dict.fromkeys("abc", compose(tmp_path, "quiet")), encrypted) as fleet:

        def run_round(*exchanges):
            for gateway, own in zip(fleet.gateways.values(), exchanges, strict=True):
                gateway.capture.exchanges = own.copy
            return fleet.run_round(), NormalModel.of(fleet.model("c").bundle)

        assert run_round(READS, READS, READS[:0]) == ("", None)
        held_back, model = run_round(READS, READS, np.concatenate([READS, LOGS_IN]))
        assert (held_back, model.sites) == ("", 3)
        assert model.unusual(np.concatenate([READS, LOGS_IN])).tolist() == [False, True]
        with fleet.database.read() as connection:
            view, changes = normal_of(connection, 2), compare_releases(connection, 1, 2, fleet.config.rollout)
        assert (view.sites, view.usual is None, len(changes.normal_changes)) == (3, encrypted, not encrypted)
        assert ("rare services" in view.left_out) == (not encrypted)

        held_back, kept = run_round(LOGS_IN, LOGS_IN, LOGS_IN)
        assert "would no longer be" in held_back and kept.unusual(LOGS_IN).all()
