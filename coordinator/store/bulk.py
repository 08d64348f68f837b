"""Finds and writes many rows without SQLAlchemy's handling of each value, which would limit ingest."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ARRAY, JSON, ColumnElement, Connection, Result, any_, literal
from sqlalchemy.exc import DBAPIError

from coordinator.store.database import Base
from coordinator.store.index_hints import prefer_indexes

Rows = Sequence[Mapping[str, Any]]  # all with the same columns, in the same order


def among(connection: Connection, column: Any, values: Collection[Any]) -> ColumnElement[bool]:
    """As `column.in_(values)`, whose parameter for each value PostgreSQL's driver is slow to parse."""
    if connection.dialect.name == "sqlite":
        return column.in_(list(values))
    return column == any_(literal(list(values), ARRAY(column.type)))


def as_dicts(result: Result) -> list[dict[str, Any]]:
    names = list(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def insert_rows(connection: Connection, table: type[Base], rows: Rows) -> None:
    """Columns that are left out get only the database's own defaults."""
    if rows:
        insert_values(connection, table.__tablename__, list(rows[0]), _values(table, rows))


def insert_values(connection: Connection, table: str, names: Sequence[str], rows: list[tuple]) -> None:
    """The values are as a driver gives and takes them, with JSON as text."""
    target = f"{table} ({', '.join(map(connection.dialect.identifier_preparer.quote, names))})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(names))})", rows)
    else:
        _copy_in(connection, f"COPY {target} FROM STDIN", rows)


def _copy_in(connection: Connection, statement: str, rows: Iterable[tuple]) -> None:
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        with connection.connection.cursor() as cursor, cursor.copy(statement) as copy:  # type: ignore[attr-defined]
            for row in rows:
                copy.write_row(row)
    except driver_error as error:
        raise DBAPIError.instance(statement, None, error, driver_error) from None


def update_rows(connection: Connection, table: type[Base], rows: Rows) -> None:
    """Each row is found by its first column."""
    if not rows:
        return
    name, (key, *changed), values = table.__tablename__, rows[0], _values(table, rows)
    if connection.dialect.name == "sqlite":
        changes = ", ".join(f"{column} = ?" for column in changed)
        key_last = [(*row[1:], row[0]) for row in values]
        connection.exec_driver_sql(f"UPDATE {name} SET {changes} WHERE {key} = ?", key_last)
        return
    # One round trip, with an array for each column.
    types = (table.__table__.c[column].type.compile(connection.dialect) for column in rows[0])
    given = f"unnest({', '.join(f'%b::{each}[]' for each in types)}) AS given({', '.join(rows[0])})"
    changes = ", ".join(f"{column} = given.{column}" for column in changed)
    prefer_indexes(connection)
    connection.exec_driver_sql(
        f"UPDATE {name} SET {changes} FROM {given} WHERE {name}.{key} = given.{key}",
        tuple(list(column) for column in zip(*values, strict=True)),
    )


def _values(table: type[Base], rows: Rows) -> list[tuple]:
    as_json = [name for name in rows[0] if isinstance(table.__table__.c[name].type, JSON)]
    if as_json:
        rows = [{**row, **{name: _json(row[name]) for name in as_json}} for row in rows]
    return [tuple(row.values()) for row in rows]


def _json(value: Any) -> str | None:
    return None if value is None else json.dumps(value)
