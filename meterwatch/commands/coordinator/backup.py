"""The subcommands of `meterwatch coordinator` that make a backup and restore one."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meterwatch.commands.options import ConfigOption

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = typer.Typer()

_CARRIED_OVER = "Removals, resets and revocations since the backup still hold. Everyone must sign in again."
_NOT_CARRIED_OVER = (
    "What changed after the backup is not known: revoke again any gateway that was revoked since, and enrol\n"
    "again any that was enrolled since. Unused enrolment tokens no longer work."
)


@app.command()
def backup(file: Path, config: ConfigOption = None) -> None:
    """Write the database and the keys to a new file, also while the service runs."""
    from coordinator.upkeep.backup import back_up
    from meterwatch.administration import open_config, showing_stages

    # Opened first, since root then becomes the service's user. It will hold private keys.
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as archive:
        try:
            with showing_stages() as show:
                back_up(open_config(config), archive, show)
        except BaseException:
            archive.truncate(0)
            with suppress(PermissionError):
                file.unlink()
            raise
        archive.flush()
        os.fsync(archive.fileno())
    print(f"Wrote {file}. It holds the fleet's private keys: keep it safe.", file=sys.stderr)


@app.command()
def restore(
    file: Path,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the coordinator that is there.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Load a backup into the configured database and state folder. Stop the services first."""
    from coordinator.config import CoordinatorConfig
    from coordinator.upkeep.restore import restore
    from meterwatch.administration import act_as_service_user, changing, showing_stages

    settings = CoordinatorConfig.load(config)
    with file.open("rb") as archive, showing_stages() as show:
        act_as_service_user(settings.state_dir)
        carried_over = restore(settings, archive, replace, show)
    with changing(settings, "backup.restore", file=file.name) as connection:
        waiting = _waiting(connection)
    print(f"Restored into {settings.state_dir}. Start the broker and the coordinator.", file=sys.stderr)
    print(_CARRIED_OVER if carried_over else _NOT_CARRIED_OVER, file=sys.stderr)
    if waiting:
        option = f" --config {config}" if config else ""
        print("These are shut out until you confirm them:", *waiting, sep="\n  ")
        print(f"Run `meterwatch coordinator confirm-access{option}`, and for each that should not come back")
        print("add --remove-user NAME, --reset-user NAME (for a new password) or --revoke-token ID.")


@app.command()
def confirm_access(
    remove_user: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable.")] = None,
    reset_user: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Print a new password. Repeatable.")
    ] = None,
    revoke_token: Annotated[
        list[int] | None, typer.Option(metavar="ID", min=0, max=2**31 - 1, help="Repeatable.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Let in the users and tokens that wait after a restore, but for those that you name."""
    from coordinator.access import credentials, users
    from coordinator.upkeep import restored_access
    from meterwatch.administration import open_config, record_command, writing

    passwords = {}
    with writing(open_config(config)) as connection:
        record_command(connection, "access.confirm", count=restored_access.confirm_access(connection))
        for token_id in revoke_token or ():
            revoked = credentials.revoke_token(connection, token_id, None)
            record_command(connection, "token.revoke", **revoked.audit_details())
        for name in reset_user or ():
            passwords[name] = users.set_password(connection, name, None)
            record_command(connection, "user.password", user=name)
        for name in remove_user or ():
            users.remove_user(connection, name)
            record_command(connection, "user.remove", user=name)
    for name, password in passwords.items():
        print(name, password, sep="\t")
    print("Confirmed.", file=sys.stderr)


def _waiting(connection: "Connection") -> list[str]:
    from coordinator.access.credentials import list_tokens
    from coordinator.access.users import list_users
    from coordinator.store.paging import EVERYTHING

    users, tokens = list_users(connection, EVERYTHING).items, list_tokens(connection, EVERYTHING, None).items
    lines = [f"user {user.name} ({user.role})" for user in users if user.unconfirmed]
    return lines + [f"token {t.id}: {t.name!r} of {t.user} ({t.role})" for t in tokens if t.unconfirmed]
