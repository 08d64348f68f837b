import io
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from benchmarks.light_gateway import disconnect, scan
from coordinator.access.users import NewUser, create_user
from coordinator.config import CoordinatorConfig
from coordinator.fleet.certificate_authority import Authority
from coordinator.messaging.leader_election import join_election
from coordinator.store import copying
from coordinator.store.addresses import address_key
from coordinator.store.database import Base, Database
from coordinator.store.tables.incidents import IncidentRow
from coordinator.upkeep.backup import back_up, unpack
from coordinator.upkeep.restore import restore
from feature_extractor.errors import InputError
from federation.protocol.messages import AuditEvents, Incidents
from tests.coordinator.console import sqlite_only

PAGE = 4096
# The first restore stays root's, and so loads all the code, which another user may be unable to read here.
RESTORE_EACH = """
import sys
from meterwatch.commands.coordinator import app
for config in sys.argv[2:]:
    app(["restore", sys.argv[1], "--config", config], standalone_mode=False)
"""
SETTLED_BY_A_RESTORE = {"agents", "deliveries", "enrolment_tokens", "releases", "users"}


@pytest.fixture
def backup(bench, command, tmp_path):
    bench.join("a")
    bench.say("a", Incidents(incidents=[scan(1)]))
    command("backup", file := tmp_path / "backup.zip")
    return file


def contents(database):
    with database.read() as connection:
        return {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in Base.metadata.sorted_tables
        }


def zero_first_page_of(table, file):
    with closing(Database(f"sqlite:///{file}")) as database, database.read() as connection:
        page = connection.scalar(
            text("SELECT rootpage FROM sqlite_master WHERE name = :name"), {"name": table}
        )
    zero(file, (page - 1) * PAGE)


def zero(file, offset):
    with file.open("r+b") as content:
        content.seek(offset // PAGE * PAGE)
        content.write(bytes(PAGE))


@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_backup_restores_into_either_database(bench, command, into, tmp_path, request):
    bench.join(*"abc")
    bench.say("a", Incidents(incidents=[scan(1), scan(2)]))
    bench.say("b", AuditEvents(events=[disconnect(1, bench.now)]))
    bench.run_to_release()
    (bench.config.state_dir / "validation").mkdir()
    (bench.config.state_dir / "validation" / "extra").write_bytes(b"records")
    command("backup", backup := tmp_path / "backup.zip")
    expected = contents(bench.database)
    bench.say("a", Incidents(incidents=[scan(3)]))  # if it is the same database, it has moved on since

    url = request.getfixturevalue("postgres_url") if into == "postgresql" else None
    fresh = CoordinatorConfig(state_dir=tmp_path / "elsewhere", database_url=url)
    with backup.open("rb") as archive:
        restore(fresh, archive, replace=True)
    assert Authority.load(fresh.state_dir).pin == Authority.load(bench.config.state_dir).pin
    assert (fresh.state_dir / "validation" / "extra").read_bytes() == b"records"
    assert str(fresh.state_dir) in (fresh.state_dir / "broker" / "mosquitto.conf").read_text()
    with closing(Database(fresh.database)) as restored:
        found = contents(restored)
        assert {name for name in expected if found[name] != expected[name]} <= SETTLED_BY_A_RESTORE
        assert [len(found[name]) for name in ("agents", "releases", "users")] == [3, 2, 1]
        with restored.write() as connection:
            create_user(connection, NewUser(name="next", role="viewer"))  # ids carry on
            assert (
                compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
            )  # indexes too


def test_restore_overwrites_only_when_told_and_while_no_coordinator_runs(bench, backup, command, tmp_path):
    assert backup.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileExistsError):
        command("backup", backup)
    bench.say("a", Incidents(incidents=[scan(2)]))
    with pytest.raises(InputError, match="--replace"):
        command("restore", backup)
    with join_election(bench.config, bench.database), pytest.raises(InputError, match="is running"):
        command("restore", backup, "--replace")
    assert len(bench.all(IncidentRow)) == 2
    command("restore", backup, "--replace")
    assert len(bench.all(IncidentRow)) == 1


def test_a_missing_database_makes_no_backup(bench, command, tmp_path):
    if bench.database.file:
        bench.database.close()
        bench.database.file.unlink()
    else:
        with bench.database.write() as connection:
            connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
    with pytest.raises(InputError, match="database is missing"):
        command("backup", tmp_path / "backup.zip")
    assert not (tmp_path / "backup.zip").exists()


@sqlite_only
def test_a_zeroed_page_makes_no_backup(bench, backup, command, tmp_path):
    bench.say("a", Incidents(incidents=[scan(2, meters=["10.0.0.1/1" * 9] * 90 + ["the report's end"])]))
    model_end = bench.bundle().to_bytes()[-40:]
    bench.database.close()
    file, sound = bench.database.file, bench.database.file.read_bytes()
    for damage in (
        lambda: zero_first_page_of("certificates", file),
        lambda: zero(file, sound.index(b"the report's end")),
        lambda: zero(file, sound.rindex(model_end)),
    ):
        damage()
        with pytest.raises(InputError, match="database is damaged"):
            command("backup", tmp_path / "damaged.zip")
        file.write_bytes(sound)


@sqlite_only
def test_an_index_that_disagrees_with_its_table_makes_no_backup(bench, backup, command, tmp_path):
    bench.database.close()
    file, source = bench.database.file, address_key(scan(1).src_ip)
    content = file.read_bytes()
    assert content.count(source) > 1
    file.write_bytes(content.replace(source, address_key("192.0.2.1"), 1))
    with pytest.raises(InputError, match=r"damaged.*missing from index"):
        command("backup", tmp_path / "damaged.zip")


def test_a_backup_is_of_one_moment_and_says_how_far_it_has_come(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(copying, "_PAGES", 50)
    bench.join("a")
    bench.say("a", Incidents(incidents=[scan(0)]))
    stages = []

    def write_meanwhile(stage, done, total, unit):
        stages.append(stage)
        if stage == "Copying the database":
            assert done <= total and len(stages) < 100  # it does not start over
            bench.say("a", Incidents(incidents=[scan(len(stages))]))

    back_up(bench.config, archive := io.BytesIO(), write_meanwhile)
    assert stages.count("Copying the database") > 1 and "Checking the database" in stages
    with closing(unpack(archive, tmp_path / "unpacked")) as saved:
        assert len(contents(saved)["incidents"]) == contents(saved)["ledger"][0].last_number == 1


def test_an_unsound_archive_changes_nothing(bench, backup, command, tmp_path):
    def with_database(change):
        """As the first release would have written it, with no check."""
        with zipfile.ZipFile(backup) as sound, zipfile.ZipFile(unsound, "w") as archive:
            file = Path(sound.extract("coordinator.db", tmp_path / "unpacked"))
            change(file)
            archive.comment = sound.comment
            archive.writestr("authority.json", sound.read("authority.json"))
            archive.write(file, file.name)

    def empty(file):
        file.unlink()
        Database(f"sqlite:///{file}").close()

    unsound, whole, before = tmp_path / "unsound.zip", backup.read_bytes(), contents(bench.database)
    for damage in (
        lambda: unsound.write_bytes(b""),
        lambda: unsound.write_bytes(whole[: len(whole) // 2]),
        lambda: unsound.write_bytes(whole[:500] + bytes(50) + whole[550:]),
        lambda: with_database(lambda file: zero_first_page_of("incidents", file)),
        lambda: with_database(lambda file: os.truncate(file, 3 * PAGE)),
        lambda: with_database(empty),
    ):
        damage()
        with pytest.raises(InputError, match=r"unsound\.zip"):
            command("restore", unsound, "--replace")
    assert contents(bench.database) == before


@sqlite_only
def test_restore_runs_over_a_damaged_database_and_keeps_it_aside(bench, backup, command):
    file = bench.database.file
    for damage in (
        lambda: os.truncate(file, file.stat().st_size // 2),
        lambda: zero(file, 0),
        lambda: zero_first_page_of("users", file),
    ):
        bench.database.close()
        damage()
        damaged_size = file.stat().st_size
        command("restore", backup, "--replace")
        assert len(bench.all(IncidentRow)) == 1
        assert Path(f"{file}.damaged").stat().st_size == damaged_size


@sqlite_only
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_restores_a_lost_folder_for_the_services_user(backup, tmp_path):
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, nobody.pw_uid, nobody.pw_gid)
        (config := Path(home, "coordinator.toml")).write_text('state_dir = "state"')
        (first := tmp_path / "first.toml").write_text('state_dir = "first"')
        command = sys.executable, "-c", RESTORE_EACH, backup, first, config
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        state = Path(home, "state")
        assert {path.stat().st_uid for path in (state, *state.rglob("*"))} == {nobody.pw_uid}
        assert "user nobody" in (state / "broker" / "mosquitto.conf").read_text()
