"""Means of holding a query to one index, since neither database takes hints through SQLAlchemy."""

from types import SimpleNamespace

from sqlalchemy import Connection, Select, func, select, text

from coordinator.triage.tables import IncidentRow

# The same values as the columns, but no index can be searched by them.
UNINDEXED = SimpleNamespace(
    **{column.name: func.coalesce(column, column) for column in IncidentRow.__table__.c}
)

_NO_FULL_SCANS = text(
    "SELECT set_config(name, 'off', true)"
    " FROM unnest(ARRAY['enable_seqscan', 'enable_hashjoin', 'enable_mergejoin', 'jit']) AS name"
)


def prefer_indexes(connection: Connection) -> None:
    """Until the transaction ends. PostgreSQL's statistics lag behind a flood of incidents."""
    if connection.dialect.name == "postgresql":
        connection.execute(_NO_FULL_SCANS)


def count_up_to(connection: Connection, query: Select, limit: int) -> int:
    return connection.execute(select(func.count()).select_from(query.limit(limit).subquery())).scalar_one()
