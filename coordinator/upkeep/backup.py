"""One archive with all that a coordinator cannot make again.

The database inside is always SQLite, whichever kind it came from. Opening it brings it up to date, so an old
backup restores into any later release, and a fleet can move from SQLite to PostgreSQL by a backup.
"""

import sqlite3
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from sqlalchemy.exc import DBAPIError

from coordinator.config import CoordinatorConfig
from coordinator.fleet.certificate_authority import Authority
from coordinator.store.copying import copy_database
from coordinator.store.database import Database, cause_of
from coordinator.store.progress import BYTES, Progress, unseen
from coordinator.upkeep.integrity import damage_in
from feature_extractor.errors import InputError

VALIDATION = "validation"
_FORMAT = b"meterwatch backup 1"
_DATABASE = "coordinator.db"
_PIECE_BYTES = 2**20
_REPORT_SECONDS = 0.2


def back_up(config: CoordinatorConfig, destination: BinaryIO, progress: Progress = unseen) -> None:
    """Safe while the service runs. If it raises, as for a damaged database, discard what it wrote."""
    with TemporaryDirectory(dir=config.state_dir) as folder:
        snapshot = Path(folder, _DATABASE)
        with closing(Database(config.database, create=False, progress=progress)) as database:
            try:
                copy_database(database, f"sqlite:///{snapshot}", progress)
                copy = Database(f"sqlite:///{snapshot}", create=False)
            except (DBAPIError, sqlite3.Error) as error:
                raise InputError(f"cannot copy the database: {cause_of(error)}") from None
        with closing(copy), ThreadPoolExecutor(1) as other_core:
            packing = other_core.submit(_pack, snapshot, config.state_dir, destination)
            if damage := damage_in(copy, progress):
                raise InputError(f"the database is damaged ({damage}): restore an earlier backup")
            while not wait([packing], _REPORT_SECONDS).done:
                progress("Writing the archive", destination.tell(), None, BYTES)
            packing.result()


def _pack(snapshot: Path, state_dir: Path, destination: BinaryIO) -> None:
    with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = _FORMAT
        archive.write(snapshot, _DATABASE)
        for file in (Authority.path(state_dir), *(state_dir / VALIDATION).glob("*")):
            archive.write(file, file.relative_to(state_dir))


def unpack(source: BinaryIO, folder: Path, progress: Progress = unseen) -> Database:
    """Returns the archive's database, once all of the archive has proved sound."""
    try:
        with zipfile.ZipFile(source) as archive:
            if archive.comment != _FORMAT or _DATABASE not in archive.namelist():
                raise InputError(f"{source.name} is not a backup that this release of Meterwatch can read")
            archive.extractall(folder, (name for name in archive.namelist() if name != _DATABASE))
            with archive.open(_DATABASE) as packed, (folder / _DATABASE).open("wb") as file:
                while piece := packed.read(_PIECE_BYTES):
                    file.write(piece)
                    progress("Unpacking", file.tell(), archive.getinfo(_DATABASE).file_size, BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{source.name} is damaged, or is not a backup: {error}") from None
    try:
        Authority.load(folder)
        database = Database(f"sqlite:///{folder / _DATABASE}", create=False, progress=progress)
    except InputError as error:
        raise InputError(
            f"{source.name} cannot be restored: {str(error).partition(': restore')[0]}"
        ) from None
    if damage := damage_in(database, progress):
        database.close()
        raise InputError(f"{source.name} holds a damaged database: {damage}")
    return database
