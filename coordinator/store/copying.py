"""Copies one moment of a whole database, within or between SQLite and PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import JSON, Connection, Table, Text, cast, delete, func, select

import coordinator.store.tables  # noqa: F401  (declares every table)
from coordinator.store.bulk import insert_values
from coordinator.store.database import Base, Database, sqlite_file
from coordinator.store.progress import BYTES, Progress

_ROWS, _PAGES = 2000, 5000  # at a time
_COPYING = "Copying the database"


def copy_database(source: Database, target_url: str, progress: Progress) -> None:
    """Replaces all that the target holds, in one transaction. It need not exist."""
    target_file = sqlite_file(target_url)
    if source.file and target_file:
        _copy_pages(source.file, target_file, progress)
        return
    snapshot = {} if source.is_sqlite else {"isolation_level": "REPEATABLE READ"}
    with (
        closing(Database(target_url, is_shared=False)) as target,
        source.engine.execution_options(**snapshot).connect() as reader,
        target.write() as writer,
    ):
        _copy_rows(reader, writer, progress)


def _copy_pages(source: Path, target: Path, progress: Progress) -> None:
    with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
        # Outside a transaction, the copy would start over whenever the service writes.
        reading.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        (page_bytes,) = reading.execute("PRAGMA page_size").fetchone()

        def report(_status: int, left: int, pages: int) -> None:
            progress(_COPYING, (pages - left) * page_bytes, pages * page_bytes, BYTES)

        reading.backup(writing, pages=_PAGES, progress=report)


def _copy_rows(reader: Connection, writer: Connection, progress: Progress) -> None:
    """Indexes are built afterwards, which is several times as fast as keeping them up."""
    tables = Base.metadata.sorted_tables
    indexes = sorted(
        (index for table in tables for index in table.indexes), key=lambda index: str(index.name)
    )
    done, total = 0, sum(reader.scalars(select(func.count()).select_from(table)).one() for table in tables)
    _empty(writer, tables)
    for index in indexes:
        index.drop(writer)
    for table in tables:
        as_stored = [cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c]
        for rows in reader.execute(select(*as_stored).execution_options(yield_per=_ROWS)).partitions():
            insert_values(writer, table.name, table.c.keys(), list(map(tuple, rows)))
            progress(_COPYING, done := done + len(rows), total, "row")
    for place, index in enumerate(indexes, 1):
        progress("Building indexes", place, len(indexes), "index")
        index.create(writer)
    if writer.dialect.name == "postgresql":
        for table in tables:
            _continue_sequence(writer, table)
            writer.exec_driver_sql(f"ANALYZE {table.name}")


def _empty(connection: Connection, tables: list[Table]) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"TRUNCATE {', '.join(table.name for table in tables)}")
    else:
        for table in reversed(tables):
            connection.execute(delete(table))


def _continue_sequence(connection: Connection, table: Table) -> None:
    if (key := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        connection.execute(select(func.setval(sequence, func.max(key))))
