"""What the coordinator does by itself, for benchmarks.coordinator_jobs. Each prepares, then yields it."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, delete, func, insert, make_url, select

from benchmarks.console_data import BATCH
from coordinator.config import CoordinatorConfig, RetentionConfig
from coordinator.incidents.fleet_changes import fold_fleet_changes
from coordinator.incidents.reports import load_incidents
from coordinator.incidents.time_counts import DAY
from coordinator.metering.disconnect_waves import DisconnectWaves
from coordinator.monitoring.fleet_feeds import FleetFeeds
from coordinator.monitoring.sensor_alerts import SensorMonitor
from coordinator.store import migrations
from coordinator.store.database import Database
from coordinator.store.tables.feeds import FeedPosition
from coordinator.store.tables.incidents import IncidentRow
from coordinator.store.tables.inventory import OperationRow
from coordinator.upkeep.integrity import damage_in
from coordinator.upkeep.retention import enforce_retention
from runtime.feeds.fanout import Feeds
from runtime.feeds.settings import FeedSettings

Work = Iterator[Callable[[], object]]
Job = Callable[[CoordinatorConfig], AbstractContextManager[Callable[[], object]]]


def _count(database: Database, table: Any) -> int:
    with database.read() as connection:
        return connection.scalars(select(func.count()).select_from(table)).one()


@contextmanager
def verify(config: CoordinatorConfig) -> Work:
    with closing(Database(config.database)) as database:
        yield partial(damage_in, database)


@contextmanager
def migrate(config: CoordinatorConfig) -> Work:
    """Opens a copy of the incidents and meter events in the tables of the first release."""
    url = f"sqlite:///{config.state_dir}/first-release.db"
    if make_url(config.database).get_backend_name() == "postgresql":
        with create_engine(config.database, isolation_level="AUTOCOMMIT").connect() as admin:
            admin.exec_driver_sql("CREATE DATABASE first_release")
        url = str(make_url(config.database).set(database="first_release"))
    with create_engine(config.database).connect() as present, create_engine(url).begin() as first:
        scripts = Config(attributes={"connection": first})
        scripts.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(scripts, "0002")
        (schema := MetaData()).reflect(first)
        for table in (schema.tables[name] for name in ("agents", "signatures", "incidents", "meter_events")):
            for rows in (
                present.execute(select(table).execution_options(yield_per=BATCH)).mappings().partitions()
            ):
                first.execute(insert(table), [dict(row) for row in rows])
    yield lambda: Database(url).close()


@contextmanager
def _eve_feed(config: CoordinatorConfig) -> Iterator[tuple[Database, FleetFeeds, Callable[[], None]]]:
    settings = FeedSettings(eve_file=config.state_dir / "eve.json", events=("operation",))
    with closing(Database(config.database)) as database, Feeds(settings) as feeds:

        def wait_until_written() -> None:
            while not feeds.feeds[0].delivery.is_idle:
                time.sleep(0.001)

        yield database, FleetFeeds(feeds, database, "http://localhost"), wait_until_written


@contextmanager
def feed_alerts(config: CoordinatorConfig) -> Work:
    with _eve_feed(config) as (database, feeds, wait_until_written):

        def announce_all() -> None:
            for first in range(1, _count(database, IncidentRow), BATCH):
                with database.read() as connection:
                    incidents = load_incidents(connection, range(first, first + BATCH))
                feeds.announce([(incident.agent_id, incident) for incident in incidents])
                wait_until_written()

        yield announce_all


@contextmanager
def feed_operations(config: CoordinatorConfig) -> Work:
    with _eve_feed(config) as (database, feeds, wait_until_written):
        newest = _count(database, OperationRow)
        with database.write() as connection:
            connection.execute(delete(FeedPosition))
            behind = {"feed": "eve_file", "event_type": "operation", "delivered": newest - newest // 5}
            connection.execute(insert(FeedPosition).values(behind))

        def catch_up() -> None:
            with database.read() as connection:
                while connection.scalar(select(FeedPosition.delivered)) != newest:
                    connection.rollback()
                    feeds.follow()
                    wait_until_written()

        yield catch_up


@contextmanager
def watch_fleet(config: CoordinatorConfig) -> Work:
    with closing(Database(config.database)) as database:
        waves = DisconnectWaves(config.metering, database)
        monitor = SensorMonitor(database, config.silent_after_seconds, time.time())

        def step() -> None:
            waves.step(time.time())
            fold_fleet_changes(database, time.time())
            monitor.check(time.time(), "")

        step()
        yield step


@contextmanager
def retain(config: CoordinatorConfig, days_later: float = 0, share: float | None = None) -> Work:
    with closing(Database(config.database)) as database:
        limits = RetentionConfig()
        if share:
            incidents, operations = _count(database, IncidentRow), _count(database, OperationRow)
            limits = RetentionConfig(incident_mb=share * incidents / 700, operations=int(share * operations))
        yield partial(enforce_retention, database, limits, time.time() + days_later * DAY)


JOBS: dict[str, Job] = {
    "verifying the database": verify,
    "migrating from the first release": migrate,
    "EVE feed: N alerts": feed_alerts,
    "EVE feed: N operations": feed_operations,
    "one look for waves, changes and silence": watch_fleet,
    "retention, with nothing to delete": retain,
    "retention, a tenth too many": partial(retain, share=0.9),
    "retention, 373 days later": partial(retain, days_later=373),
}
