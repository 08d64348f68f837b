"""How a command reaches the coordinator's state: as its owner, and on record in the audit log."""

import getpass
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from coordinator.access import audit
from coordinator.config import CoordinatorConfig
from coordinator.fleet.certificate_authority import Authority
from coordinator.store.database import Database
from coordinator.store.progress import Progress
from meterwatch.commands.options import act_as_owner_of
from meterwatch.progress import progress
from runtime.settings import default_state_dir


def act_as_service_user(state_dir: Path) -> None:
    """Root becomes the user who runs the service, also where the state folder is lost or is now root's."""
    from meterwatch.systemd import host
    from meterwatch.systemd.coordinator import UNIT, USER

    if os.geteuid() == 0:
        if state_dir == default_state_dir(CoordinatorConfig.service) and host.is_installed(UNIT):
            os.umask(0o022)  # for any folder above it
            host.make_user(USER, state_dir)
        elif not state_dir.exists():
            act_as_owner_of(next(folder for folder in state_dir.parents if folder.exists()))
    act_as_owner_of(state_dir)


def open_config(path: Path | None) -> CoordinatorConfig:
    config = CoordinatorConfig.load(path)
    act_as_owner_of(config.state_dir)
    Authority.load(config.state_dir)  # says so if there is no coordinator yet
    return config


@contextmanager
def showing_stages() -> Iterator[Progress]:
    """Print results only after the block."""
    with progress("Opening the database") as task:

        def show(stage: str, done: int, total: int | None, unit: str) -> None:
            task.label, task.done, task.total, task.unit = stage, done, total, unit

        yield show


def open_database(config: CoordinatorConfig) -> AbstractContextManager[Database]:
    """The first command after an upgrade migrates it, which can take minutes."""
    with showing_stages() as show:
        return closing(Database(config.database, create=False, progress=show))


@contextmanager
def reading(path: Path | None) -> Iterator[Connection]:
    with open_database(open_config(path)) as database, database.read() as connection:
        yield connection


def operator_name() -> str:
    return os.environ.get("SUDO_USER") or getpass.getuser()


def record_command(connection: Connection, action: str, **details: Any) -> None:
    audit.record(connection, operator_name(), audit.COMMAND_LINE, action, via=audit.COMMAND_LINE, **details)


@contextmanager
def writing(config: CoordinatorConfig) -> Iterator[Connection]:
    """The block must call `record_command`."""
    with open_database(config) as database, database.write() as connection:
        yield connection


@contextmanager
def changing(config: CoordinatorConfig, action: str, **details: object) -> Iterator[Connection]:
    """A transaction that ends with its audit entry."""
    with writing(config) as connection:
        yield connection
        record_command(connection, action, **details)
