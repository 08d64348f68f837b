import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from benchmarks.light_gateway import scan
from coordinator.config import CoordinatorConfig
from coordinator.messaging.leader_election import join_election
from coordinator.store.database import Base, Database
from coordinator.store.tables.fleet import Agent
from feature_extractor.errors import InputError
from federation.protocol.messages import Incidents


def test_the_migrations_make_the_declared_tables(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    with database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer release"):
        Database(database_url)


def test_only_a_migration_waits_for_a_writer_and_it_says_how_far_it_has_come(database_url, monkeypatch):
    monkeypatch.setattr("coordinator.store.database._BUSY_SECONDS", 0)
    steps = []

    def note(stage, done, total, unit):
        steps.append((done, total))

    with closing(Database(database_url, progress=note)) as database, database.write():
        (total,) = {total for _, total in steps}
        assert sorted({done for done, _ in steps}) == list(range(1, total + 1)) and total >= 10
        steps.clear()
        Database(database_url, create=False, progress=note).close()
    assert steps == []


def test_a_slow_reader_holds_up_no_burst_of_incidents(bench):
    bench.join(*"abcd")
    receipts = []

    def burst(name):
        for number in range(10):
            receipts.extend(bench.say(name, Incidents(incidents=[scan(number)])))

    with bench.database.read() as slow_query:
        assert slow_query.scalar(select(Agent.id))
        writers = [threading.Thread(target=burst, args=name) for name in "abcd"]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
    assert len(receipts) == 40


def test_one_process_leads_and_another_takes_over(postgres_url, tmp_path):
    config, database = CoordinatorConfig(state_dir=tmp_path), Database(postgres_url)
    with join_election(config, database) as second:
        with join_election(config, database) as first:
            assert first.leads() and not second.leads() and first.name != second.name
        assert any(second.leads() for _ in range(10_000))
    database.close()
