"""Puts a backup in place of the coordinator's state, and has the fleet return to it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from sqlalchemy import select

from coordinator.config import CoordinatorConfig
from coordinator.fleet.certificate_authority import Authority
from coordinator.fleet.deliveries import resynchronise
from coordinator.learning.registry import resume_after_restore
from coordinator.messaging.broker import Broker
from coordinator.messaging.leader_election import without_coordinators
from coordinator.store.copying import copy_database
from coordinator.store.database import Database, sqlite_file
from coordinator.store.progress import Progress, unseen
from coordinator.store.tables.access import User
from coordinator.store.tables.fleet import Agent
from coordinator.upkeep.backup import VALIDATION, unpack
from coordinator.upkeep.integrity import damage_in
from coordinator.upkeep.restored_access import settle_access
from feature_extractor.errors import InputError
from feature_extractor.system.files import write_atomically
from runtime.supervision import sole_user_of

_OCCUPIED = "there is a coordinator in {} already: add --replace to overwrite it"


def restore(config: CoordinatorConfig, source: BinaryIO, replace: bool, progress: Progress = unseen) -> bool:
    """Changes nothing unless the whole archive is sound.

    Returns whether the replaced state could tell who has lost access since the backup.
    """
    state_dir, broker = config.state_dir, Broker(config)
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(sole_user_of(state_dir))
        if not replace and Authority.path(state_dir).exists():  # known without the work of unpacking
            raise InputError(_OCCUPIED.format(state_dir))
        unpacked = Path(stack.enter_context(TemporaryDirectory(dir=state_dir)))
        saved = stack.enter_context(closing(unpack(source, unpacked, progress)))
        replaced = stack.enter_context(_replaced_database(config))
        if not replace and _holds_a_coordinator(config, replaced):
            raise InputError(_OCCUPIED.format(state_dir))

        with saved.write() as connection:
            carried_over = settle_access(connection, replaced, broker.revoked_serials())
            resume_after_restore(connection, time.time())
            resynchronise(connection)

        _install_database(config, saved, replaced, progress)
        authority = _install_files(unpacked, state_dir)
        with saved.read() as connection:
            broker.synchronise(connection, authority)
    return carried_over


@contextmanager
def _replaced_database(config: CoordinatorConfig) -> Iterator[Database | None]:
    """None for an SQLite file that is missing, or that does not open."""
    with ExitStack() as stack:
        database = None
        if sqlite_file(config.database):
            with suppress(InputError):
                database = stack.enter_context(closing(Database(config.database, create=False)))
        else:
            database = stack.enter_context(closing(Database(config.database)))
            stack.enter_context(without_coordinators(database))
        yield database


def _holds_a_coordinator(config: CoordinatorConfig, database: Database | None) -> bool:
    file = sqlite_file(config.database)
    if file and file.exists() and file.stat().st_size:
        return True
    if database is None:
        return False
    with database.read() as connection:
        return any(connection.scalar(select(key).limit(1)) for key in (User.id, Agent.id))


def _install_database(
    config: CoordinatorConfig, saved: Database, replaced: Database | None, progress: Progress
) -> None:
    file = sqlite_file(config.database)
    if file and (replaced is None or damage_in(replaced, progress)):
        if replaced:
            replaced.close()
        for suffix in ("", "-wal", "-shm"):  # kept, since part of it may be newer than the backup
            with suppress(FileNotFoundError):
                Path(f"{file}{suffix}").replace(f"{file}.damaged{suffix}")
    copy_database(saved, config.database, progress)


def _install_files(unpacked: Path, state_dir: Path) -> Authority:
    """Keys that were rotated since the backup stay: gateways follow them, and the old ones may be stolen."""
    authority = Authority.load(unpacked)
    with suppress(InputError):
        present = Authority.load(state_dir)
        authority = present if present.succeeds(authority) else authority
    authority.save(state_dir)
    shutil.rmtree(state_dir / VALIDATION, ignore_errors=True)
    for file in (unpacked / VALIDATION).glob("*"):
        (state_dir / VALIDATION).mkdir(exist_ok=True)
        write_atomically(state_dir / VALIDATION / file.name, file.read_bytes(), 0o600)
    return authority
