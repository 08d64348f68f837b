import pytest

from benchmarks.light_gateway import scan
from edge_agent.outbox import Outbox


@pytest.fixture
def path(tmp_path):
    return tmp_path / "outbox.db"


def ids(incidents):
    return [incident.id for incident in incidents]


def test_incidents_outlast_a_restart_and_the_worst_go_first(path):
    outbox, incidents = Outbox(path, 10), [scan(1), scan(2, severity="critical"), scan(3)]
    outbox.add(incidents)
    outbox.close()
    assert Outbox(path, 10).first(2) == [incidents[1], incidents[0]]


def test_a_receipt_for_an_old_revision_keeps_the_new_one(path):
    outbox = Outbox(path, 10)
    outbox.add([scan(1), scan(2)])
    sent = outbox.first(10)
    outbox.add([scan(1, revision=2)])
    outbox.remove(sent)
    assert [(i.id, i.revision) for i in outbox.first(10)] == [("scan-1", 2)] and len(outbox) == 1


def test_a_full_outbox_sheds_the_least_severe_and_counts_them(path):
    outbox = Outbox(path, 2)
    outbox.add([scan(1, severity="low"), scan(2)])
    outbox.add([scan(3, severity="critical"), scan(4)])
    assert (ids(outbox.first(10)), outbox.lost) == (["scan-3", "scan-2"], 2)


def test_on_a_full_disk_incidents_are_still_sent_and_any_loss_is_shown(path):
    outbox = Outbox(path, 10_000)
    outbox._database.execute("PRAGMA max_page_count=1")
    outbox.add([*(scan(number, severity="low") for number in range(2100)), scan(9999, severity="critical")])
    assert "full" in outbox.problem and outbox.lost == 101
    assert ids(outbox.first(1)) == ["scan-9999"]
    outbox.remove(outbox.first(1))

    outbox._database.execute("PRAGMA max_page_count=1000000")
    outbox.add([])
    assert (outbox.problem, len(outbox)) == ("", 1999)


def test_a_damaged_file_is_set_aside(path):
    path.write_bytes(b"not a database" * 100)
    outbox = Outbox(path, 10)
    outbox.add([scan(1)])
    assert len(outbox) == 1 and path.with_suffix(".damaged").exists()
