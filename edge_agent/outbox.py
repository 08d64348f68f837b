"""Incidents wait here, on disk, until the coordinator's receipt says that it has stored them."""

import logging
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from pydantic import TypeAdapter

from federation.incident import Incident, Severity

log = logging.getLogger(__name__)

_INCIDENT = TypeAdapter(Incident)
_RANK = {severity: rank for rank, severity in enumerate(get_args(Severity))}  # the worst first
_HELD_IN_MEMORY = 2000
_SCHEMA = """
    PRAGMA page_size=1024; PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
    PRAGMA user_version=1;
    CREATE TABLE IF NOT EXISTS incidents (id TEXT UNIQUE, revision INTEGER, rank INTEGER, body BLOB);
    CREATE INDEX IF NOT EXISTS by_rank ON incidents (rank);
"""


class Outbox:
    """Holds the latest revision of each. Past its capacity it sheds the newest of the least severe."""

    def __init__(self, path: Path, capacity: int) -> None:
        self.lost = 0
        self.problem = ""
        self._capacity = capacity
        self._unsaved: dict[str, Incident] = {}  # while the disk is full or failing
        self._database = self._open(path)
        self._saved = self._count()

    def __len__(self) -> int:
        return self._saved + len(self._unsaved)

    def add(self, incidents: Iterable[Incident]) -> None:
        self._unsaved.update((incident.id, incident) for incident in incidents)
        if not self._unsaved:
            return
        try:
            self._save()
        except sqlite3.DatabaseError as error:
            self.problem = f"cannot write the outbox, so incidents wait in memory: {error}"
            kept = sorted(self._unsaved.values(), key=lambda incident: _RANK[incident.severity])
            self._unsaved = {incident.id: incident for incident in kept[:_HELD_IN_MEMORY]}
            self.lost += len(kept) - len(self._unsaved)

    def first(self, count: int) -> list[Incident]:
        """The most severe, oldest first."""
        if self._unsaved:
            return list(self._unsaved.values())[:count]
        rows = self._database.execute("SELECT body FROM incidents ORDER BY rank, rowid LIMIT ?", [count])
        return [_INCIDENT.validate_json(body) for (body,) in rows]

    def remove(self, incidents: Sequence[Incident]) -> bool:
        """Forgets these revisions, and keeps any later one. False if the disk did not allow it."""
        for incident in incidents:
            if self._unsaved.get(incident.id) is incident:
                del self._unsaved[incident.id]
        try:
            with self._database:
                self._saved -= self._database.executemany(
                    "DELETE FROM incidents WHERE id = ? AND revision <= ?",
                    [(incident.id, incident.revision) for incident in incidents],
                ).rowcount
        except sqlite3.DatabaseError as error:
            self.problem, self._saved = f"cannot write the outbox: {error}", self._count()
            return False
        return True

    def close(self) -> None:
        self.add([])
        self._database.close()

    def _save(self) -> None:
        with self._database:
            self._database.executemany(
                "INSERT INTO incidents VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                "SET revision = excluded.revision, rank = excluded.rank, body = excluded.body",
                [
                    (i.id, i.revision, _RANK[i.severity], _INCIDENT.dump_json(i))
                    for i in self._unsaved.values()
                ],
            )
            count = self._count()
            excess = max(0, count - self._capacity)
            self._database.execute(
                "DELETE FROM incidents WHERE rowid IN "
                "(SELECT rowid FROM incidents ORDER BY rank DESC, rowid DESC LIMIT ?)",
                [excess],
            )
        self._saved, self.lost = count - excess, self.lost + excess
        self._unsaved, self.problem = {}, ""

    def _count(self) -> int:
        return self._database.execute("SELECT count(*) FROM incidents").fetchone()[0]

    def _open(self, path: Path) -> sqlite3.Connection:
        try:
            return _connect(path)
        except sqlite3.OperationalError as error:  # no room, or no permission: the file itself may be sound
            self.problem = f"cannot open the outbox, so incidents wait in memory: {error}"
            log.error("%s", self.problem)
            return _connect(":memory:")
        except sqlite3.DatabaseError as error:
            aside = path.replace(path.with_suffix(".damaged"))
            log.error("the outbox is damaged (%s): it was moved to %s", error, aside)
            return _connect(path)


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        database.executescript(_SCHEMA)
        if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("it fails its integrity check")
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database
