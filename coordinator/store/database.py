"""Connections and transactions, alike on SQLite and PostgreSQL."""

import itertools
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    Connection,
    Double,
    MetaData,
    create_engine,
    event,
    func,
    inspect,
    make_url,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import DeclarativeBase

from coordinator.store.progress import Progress, unseen
from feature_extractor.errors import InputError

UPSERTS: dict[str, Callable[[Any], sqlite.Insert | postgresql.Insert]] = {
    "sqlite": sqlite.insert,
    "postgresql": postgresql.insert,
}

_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x6D77_0001
_BUSY_SECONDS = 60
_MISSING = (
    "the database is missing or empty: restore a backup, or start anew with `meterwatch coordinator init`"
)


class Base(DeclarativeBase):
    """Every table. Times are epoch seconds."""

    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {float: Double, dict[str, Any]: JSON(none_as_null=True)}


class Database:
    """All access is SQL statements on a connection from `read()` or `write()`. There are no ORM sessions."""

    def __init__(
        self, url: str, create: bool = True, is_shared: bool = True, progress: Progress = unseen
    ) -> None:
        """Connects, and brings the tables up to date. Without `create`, they must exist already.

        An SQLite file that nobody shares needs no write-ahead log, through which all is written twice.
        """
        self.file = sqlite_file(url)
        self.is_sqlite = self.file is not None
        if self.file and not create and not self.file.exists():
            raise InputError(_MISSING)
        if self.is_sqlite:
            # The connection that was used last, since the others lose their caches whenever it writes.
            self.engine = create_engine(
                url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=60, pool_use_lifo=True
            )
            event.listen(self.engine, "connect", partial(_prepare_sqlite, "WAL" if is_shared else "DELETE"))
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            self.engine = create_engine(url, pool_pre_ping=True, pool_size=10, max_overflow=20)
        self._writer = self.engine.execution_options(writes=True)
        try:
            self._bring_up_to_date(create, progress)
        except InputError:
            self.close()
            raise

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that never waits for a writer, and commits nothing."""
        return self.engine.connect()

    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that commits unless the block raises. Keep it short: SQLite has one writer."""
        return self._writer.begin()

    def close(self) -> None:
        self.engine.dispose()

    def _bring_up_to_date(self, create: bool, progress: Progress) -> None:
        """As a rule it is, and then a command waits for no writer and does not load Alembic."""
        revisions = sorted(script.name.partition("_")[0] for script in _MIGRATIONS.glob("versions/[0-9]*.py"))
        try:
            with self.read() as connection:
                exists = inspect(connection).has_table("alembic_version")
                stored = (
                    connection.scalar(text("SELECT version_num FROM alembic_version")) if exists else None
                )
            if not (exists or create):
                raise InputError(_MISSING)
            if stored != revisions[-1]:
                self._migrate(sum(revision > (stored or "") for revision in revisions), progress)
        except DBAPIError as error:
            raise InputError(f"cannot open the database: {cause_of(error)}") from None

    def _migrate(self, steps: int, progress: Progress) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        numbers = itertools.count(1)

        def begin_step(**_: object) -> None:
            progress("Upgrading the database", min(next(numbers), steps), steps, "step")

        with self.write() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection, "after_step": begin_step})
            config.set_main_option("script_location", str(_MIGRATIONS))
            begin_step()
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise InputError("the database was written by a newer release of Meterwatch") from None


def sqlite_file(url: str) -> Path | None:
    """None for PostgreSQL."""
    try:
        address = make_url(url)
    except (ArgumentError, ValueError):
        raise InputError("database_url must look like postgresql://user:password@host/name") from None
    if address.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError("database_url must start with sqlite:// or postgresql://")
    return Path(address.database or "") if address.get_backend_name() == "sqlite" else None


def cause_of(error: Exception) -> str:
    """In one line, without the statement and its values."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def upsert(connection: Connection, table: Any) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return UPSERTS[connection.dialect.name](table)


def _prepare_sqlite(journal: str, connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    # FULL, because a receipt tells a gateway to forget what we stored.
    connection.executescript(
        f"PRAGMA journal_mode={journal}; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;"
        "PRAGMA cache_size=-16000; PRAGMA wal_autocheckpoint=16000; PRAGMA journal_size_limit=100000000"
    )


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads and then writes fails at once, whatever the time-out, unless it starts locked.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )
