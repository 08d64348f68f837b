"""`meterwatch coordinator`: the data centre's service, and the administration of its fleet."""

from enum import StrEnum
from typing import Annotated

import typer

from meterwatch.commands.coordinator import backup, enrolment, releases, triage, users
from meterwatch.commands.coordinator import settings as gateway_settings
from meterwatch.commands.options import ConfigOption, StateOption, act_as_owner_of

app = typer.Typer(
    help="The service that runs in the data centre, and its administration.", no_args_is_help=True
)


@app.command()
def init(
    host: Annotated[
        list[str] | None,
        typer.Option(
            help="A name or address that gateways reach this machine by. Repeatable. Default: loopback."
        ),
    ] = None,
    config: ConfigOption = None,
    state: StateOption = None,
) -> None:
    """Make the config file, the keys, the database, the first login and the broker's config."""
    from coordinator import setup
    from coordinator.messaging.broker import Broker

    settings = setup.config_for(config, host, state)
    act_as_owner_of(settings.state_dir)
    password = setup.initialise(settings)
    option = f" --config {config}" if config else ""
    print(f"The coordinator's state is in {settings.state_dir}. Start the broker and the service:")
    print(f"  mosquitto -c {Broker(settings).conf_path}")
    print(f"  meterwatch coordinator run{option}")
    if password:
        url = settings.console.url(settings.console.port)
        print(f"Then sign in at {url} as admin, with password {password}")


@app.command()
def run(config: ConfigOption = None) -> None:
    """Ingest incidents, run rounds, and serve the console."""
    from coordinator import service
    from meterwatch.administration import open_config, open_database
    from runtime.supervision import start_logging

    settings = open_config(config)
    with open_database(settings):  # shows how far an upgrade of it has come
        start_logging()
    service.run(settings)


@app.command()
def revoke(name: str, config: ConfigOption = None) -> None:
    """Shut a gateway out, at the coordinator and at the broker."""
    from coordinator.fleet.administration import revoke_gateway
    from meterwatch.administration import changing, open_config

    settings = open_config(config)
    with changing(settings, "agent.revoke", agent=name) as connection:
        revoke_gateway(connection, name)
    print(f"Revoked {name}.")
    if settings.rounds.aggregation == "encrypted":
        print("It still holds the fleet key: replace that with `meterwatch key-authority rotate`.")


class Key(StrEnum):
    CA = "ca"
    SIGNING_KEY = "signing-key"


@app.command()
def rotate(key: Key, config: ConfigOption = None) -> None:
    """Replace the CA or the signing key. The running service and its gateways follow by themselves."""
    from coordinator.fleet.certificate_authority import Authority
    from meterwatch.administration import changing, open_config

    settings = open_config(config)
    with changing(settings, "key.rotate", key=key.value):
        old = Authority.load(settings.state_dir)
        (old.with_new_ca() if key is Key.CA else old.with_new_signing_key()).save(settings.state_dir)
    print(
        "Rotated: make a new backup."
        + (" Enrolment tokens made before now no longer work." if key is Key.CA else "")
    )


app.add_typer(enrolment.app)
app.add_typer(releases.app)
app.add_typer(users.app)
app.add_typer(backup.app)
app.add_typer(triage.app)
app.add_typer(gateway_settings.app, name="settings")
