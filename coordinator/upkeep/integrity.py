"""Tells a coordinator's sound database from a damaged or an empty one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DBAPIError

from coordinator.learning.registry import readable_bundle
from coordinator.store.database import Base, Database, cause_of
from coordinator.store.progress import Progress, unseen
from coordinator.store.tables.incidents import IncidentRow
from coordinator.store.tables.learning import Release
from feature_extractor.errors import InputError

_CHECKS_AT_ONCE = 4  # as many tables grow large

_Check = Callable[[Connection], str | None]


def damage_in(database: Database, progress: Progress = unseen) -> str | None:
    """The first fault in an SQLite database. It reads every page, and looks up every row in every index."""
    # Together, these pragmas do what `integrity_check` does alone, but on several cores.
    checks: list[_Check] = [
        partial(_structural_damage, "quick_check(1)"),
        *(partial(_structural_damage, f"integrity_check({name})") for name in Base.metadata.tables),
        _damaged_value,
    ]
    with ThreadPoolExecutor(_CHECKS_AT_ONCE) as pool:
        verdicts = [pool.submit(_run, database, check) for check in checks]
        for done, _ in enumerate(as_completed(verdicts), 1):
            progress("Checking the database", done, len(checks), "part")
    return next(filter(None, (verdict.result() for verdict in verdicts)), None)


def _run(database: Database, check: _Check) -> str | None:
    try:
        with database.read() as connection:
            return check(connection)
    except (DBAPIError, InputError, ValueError) as error:  # the last from a column of JSON
        return cause_of(error)


def _structural_damage(pragma: str, connection: Connection) -> str | None:
    verdict = connection.exec_driver_sql(f"PRAGMA {pragma}").scalars().all()[0]
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _damaged_value(connection: Connection) -> str | None:
    """SQLite keeps no checksums, and so misses damage to the last page of a long value."""
    current = connection.execute(select(Release).filter_by(status="current")).first()
    if current is None:
        return "it holds no coordinator"
    readable_bundle(connection, current)
    unreadable = select(IncidentRow.number).where(func.json_valid(IncidentRow.report) == 0)
    number = connection.scalar(unreadable.limit(1))
    return None if number is None else f"incident {number} cannot be read"
