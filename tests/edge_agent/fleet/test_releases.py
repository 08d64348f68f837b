import multiprocessing
import os
import signal
import sys
from dataclasses import replace

import numpy as np
import pytest

from edge_agent.capture_loop import CaptureLoop
from edge_agent.config import AgentConfig
from edge_agent.fleet.keyring import Keyring
from edge_agent.fleet.releases import Releases, last_good_model, model_path
from edge_agent.fleet.state import FleetState
from feature_extractor.capture.files import CaptureFiles
from feature_extractor.columns import COLUMNS
from feature_extractor.compiled.layout import allocate
from feature_extractor.records.addresses import address_words
from feature_extractor.records.batch import RecordBatch
from feature_extractor.records.snapshot import Connection
from federation.learning.tasks import Task
from federation.protocol.label import Label
from federation.protocol.messages import Candidate, NewModel
from models.bundle import Bundle, join_parts
from models.lessons import Lesson
from models.pretrained import shipped_bundle, validation_samples
from models.schema import Column, Schema

SHIPPED = shipped_bundle()
UNDECIDED = SHIPPED.with_weights(SHIPPED.weights_from(np.zeros(SHIPPED.parameters)))


def always(traffic_class):
    """A candidate whose one lesson fires on everything."""
    part = Lesson(traffic_class).untrained(SHIPPED.schema)
    part.weights["layers.1.bias"][:] = 1000
    return Candidate(
        round="r", version=1, base_serial=0, seconds=10, attachment=join_parts(b"", {"new": part})
    )


@pytest.fixture
def start(tmp_path):
    """Starts an agent's model handling, or starts it again."""

    def started():
        watch = CaptureLoop(CaptureFiles([]), last_good_model(tmp_path), AgentConfig(state_dir=tmp_path))
        return Releases(tmp_path, FleetState.load(tmp_path), watch, Keyring(None)), watch

    return started


def release(version, serial, bundle=SHIPPED):
    return NewModel(version=version, serial=serial, digest=bundle.digest, attachment=bundle.to_bytes())


def test_only_a_newer_release_is_installed_also_after_a_restart(start):
    releases, watch = start()
    assert releases.install(release(2, 200))
    assert not releases.install(release(1, 100, UNDECIDED))
    releases, watch = start()
    assert not releases.install(release(1, 100, UNDECIDED))
    assert (watch.bundle.version, releases.serial) == (2, 200)


def test_a_damaged_model_file_gives_way_to_the_shipped_one_until_ours_is_sent_again(start, tmp_path):
    start()[0].install(release(2, 200))
    model_path(tmp_path).write_bytes(model_path(tmp_path).read_bytes()[:-10])
    releases, watch = start()
    assert (watch.bundle.version, releases.offered_serial) == (0, 0)
    assert not releases.install(release(1, 100))
    assert releases.install(release(2, 200))
    assert Bundle.load(model_path(tmp_path)).version == 2


def test_a_kill_during_a_save_leaves_the_last_good_model(start):
    releases, _ = start()
    releases.install(release(1, 100))

    def killed_while_installing():
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        releases.install(release(2, 200, UNDECIDED))

    process = multiprocessing.get_context("fork").Process(target=killed_while_installing)
    process.start()
    process.join()
    releases, watch = start()
    assert (process.exitcode, watch.bundle.version, releases.serial) == (-signal.SIGKILL, 1, 100)


def test_a_model_with_an_unknown_column_is_refused_and_an_upgrade_is_asked_for(start):
    columns = (replace(SHIPPED.schema.columns[0], name="from_the_future"), *SHIPPED.schema.columns[1:])
    releases, watch = start()
    releases.install(release(1, 100, replace(SHIPPED, schema=replace(SHIPPED.schema, columns=columns))))
    assert (watch.bundle.version, releases.needs_upgrade, releases.offered_serial) == (0, True, 100)
    assert "from_the_future" in releases.problem


def test_a_sealed_model_needs_the_fleet_key(start):
    releases, watch = start()
    releases.install(NewModel(version=1, serial=100, digest="", fleet_key="k", attachment=b"sealed"))
    assert watch.bundle.version == 0 and "no fleet_key" in releases.problem


def test_a_base_install_declines_to_decrypt_a_candidate(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "tenseal", None)
    releases, _ = start()
    task = Task(name="flood", kind="lesson", about={})
    encrypted = {"tasks": [task], "fleet_key": "k", "attachment": b"a sum"}
    releases.start_trial(Candidate(round="r", version=1, base_serial=0, seconds=0, **encrypted), 0)
    assert "needs the extra `train`" in releases.finished_trial(0).findings["flood"].problem


def records(source, label=0):
    samples = validation_samples().select(Schema("live", 1, tuple(map(Column, COLUMNS))))
    connections = allocate(Connection, 200)
    connections["src"]["high"], connections["src"]["low"] = address_words(source)
    return RecordBatch(connections, samples.features[samples.labels == label][:200], 0, 0, False)


@pytest.mark.parametrize(
    ("traffic_class", "days_ago", "counted"), [("r2l", 1, 0), ("r2l", 15, 200), ("normal", 1, 200)]
)
def test_flagging_a_labelled_attacker_is_not_held_against_a_candidate(
    start, traffic_class, days_ago, counted
):
    releases, watch = start()
    watch._shadow.observe(records("10.0.0.66"))
    watch.apply([Label("missed", traffic_class, None, "10.0.0.66", -20 * 86400, -days_ago * 86400)])
    releases.start_trial(always("dos"), 0)
    watch._shadow.observe(records("10.0.0.66"))
    watch._shadow.observe(records("10.0.0.1"))
    assert releases.finished_trial(10).flagged_by_candidate == 200 + 2 * counted


def test_a_candidate_is_counted_on_recent_and_new_records_and_changes_no_verdict(start):
    releases, watch = start()
    normal = records("10.0.0.1")
    watch._shadow.observe(normal)
    releases.start_trial(always("dos"), 0)
    watch._shadow.observe(normal)
    assert watch.bundle.digest == SHIPPED.digest
    assert releases.finished_trial(9) is None
    report = releases.finished_trial(10)
    assert (report.records, report.flagged_by_candidate) == (400, 400) and report.flagged_by_current < 40
    assert report.findings["new"].flagged == 400 - report.flagged_by_current


def test_the_shadow_counts_at_the_detectors_threshold(start):
    releases, watch = start()
    releases.install(release(1, 100, UNDECIDED))  # it gives every record 0.8 for an attack
    watch._shadow.observe(records("10.0.0.1"))
    releases.start_trial(Candidate(round="r", version=2, base_serial=100, seconds=0), 0)
    report = releases.finished_trial(0)
    assert (report.records, report.flagged_by_current) == (200, 0)


def test_the_shadow_counts_what_a_candidate_hides_of_a_labelled_attacker(start):
    releases, watch = start()
    watch._shadow.observe(records("10.0.0.66", label=2))
    watch.apply([Label("scan", "probe", None, "10.0.0.66", -1, 0)])
    releases.start_trial(always("normal"), 0)
    assert releases.finished_trial(10).findings["new"].hidden > 150


def test_a_bundle_with_a_part_from_the_future_asks_for_an_upgrade(start):
    releases, watch = start()
    part = replace(Lesson("dos").untrained(SHIPPED.schema), kind="oracle")
    releases.install(release(1, 100, replace(SHIPPED, parts={"new": part})))
    assert (watch.bundle.version, releases.needs_upgrade) == (0, True)
