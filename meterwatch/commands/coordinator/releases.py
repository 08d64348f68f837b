"""The subcommands of `meterwatch coordinator` that decide what the fleet learns, and which model it runs."""

import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from feature_extractor.errors import InputError
from meterwatch.commands.options import ConfigOption
from meterwatch.progress import progress

app = typer.Typer()


@app.command()
def pin(
    off: Annotated[bool, typer.Option("--off", help="Let rounds run again.")] = False,
    config: ConfigOption = None,
) -> None:
    """Hold the fleet on its current model."""
    from coordinator.learning import registry
    from meterwatch.administration import changing, open_config

    with changing(open_config(config), "model.unpin" if off else "model.pin") as connection:
        registry.pin(connection, not off)
    print("Rounds run again." if off else "Pinned: no rounds run until `meterwatch coordinator pin --off`.")


@app.command()
def roll_back(
    version: Annotated[int, typer.Argument(min=0, max=2**31 - 1)], config: ConfigOption = None
) -> None:
    """Release an earlier model again, and pin it."""
    from coordinator.learning import registry
    from meterwatch.administration import changing, open_config

    with changing(open_config(config), "model.roll_back", version=version) as connection:
        new_version = registry.roll_back(connection, version)
    print(f"Version {version} is released again as version {new_version}, and pinned.")


@app.command()
def release(
    bundle: Path,
    force: Annotated[bool, typer.Option("--force", help="Release it even if it scores worse.")] = False,
    config: ConfigOption = None,
) -> None:
    """Score a bundle beside the fleet's model and, unless it is worse, release it at once."""
    from coordinator.learning.imported_release import assess
    from coordinator.learning.registry import release_bundle, validation_set
    from meterwatch.administration import changing, open_config
    from meterwatch.learning_output import print_side_by_side
    from models.bundle import Bundle

    model, settings = Bundle.load(bundle), open_config(config)
    with changing(settings, "model.import", file=bundle.name, forced=force) as connection:
        with progress("Scoring the bundle"):
            found = assess(connection, settings, model)
        print_side_by_side({f"version {found.current_version}": found.current, bundle.name: found.new})
        if found.regression and not force:
            raise InputError(f"not released: {found.regression}. --force releases it all the same")
        reason = f"imported from {bundle.name}" + (f", though {found.regression}" if found.regression else "")
        version = release_bundle(connection, model, validation_set(settings.state_dir), reason, found.kept)
    print(f"Released as version {version}.")


@app.command()
def add_validation(captures: Path, config: ConfigOption = None) -> None:
    """Judge candidates on these labelled captures too: a manifest or folder, as for `meterwatch train`."""
    from coordinator.learning.registry import add_validation_samples
    from meterwatch.administration import open_config
    from meterwatch.labelled_reading import capture_samples

    samples = capture_samples(captures)
    path = add_validation_samples(open_config(config).state_dir, samples)
    print(f"Added {len(samples):,} records as {path}. Delete that file to take them out again.")


@app.command()
def import_labels(
    log: Annotated[Path, typer.Argument(help="Suricata's eve.json or Zeek's notice.log, gzipped or not.")],
    gateway: Annotated[str, typer.Option(help="The gateway that saw the same traffic.")],
    other: Annotated[
        Literal["dos", "probe", "r2l", "u2r"] | None,
        typer.Option(help="The class for alerts of a kind that has none. Default: skip them."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the labels.")] = False,
    config: ConfigOption = None,
) -> None:
    """Label the hosts that another detector has alerted on."""
    from coordinator.incidents.alert_logs import read_alert_log
    from coordinator.incidents.labels import NewLabel, create_label, is_enrolled, is_labelled
    from federation.protocol.health import one_line
    from meterwatch.administration import changing, open_config, operator_name

    with progress("Reading the alerts"):
        alerts = read_alert_log(log, other)
    for kind, count in alerts.skipped.most_common():
        print(f"skipped {count:,} alerts with no class or no host: {one_line(kind)}", file=sys.stderr)
    for span in alerts.spans:
        start, end = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" for at in (span.start, span.end))
        print(f"{span.traffic_class:5}  {start} to {end} UTC  {span.address}")
    if dry_run:
        return
    with changing(open_config(config), "label.import", file=log.name, agent=gateway) as connection:
        if not is_enrolled(connection, gateway):
            raise InputError(f"no gateway named {gateway!r} is enrolled")
        labels = [NewLabel(agent_id=gateway, **span._asdict()) for span in alerts.spans]
        new = [label for label in labels if not is_labelled(connection, label)]
        with progress("Labelling", len(new), "label") as task:
            for label in new:
                create_label(connection, label, operator_name(), time.time())
                task.advance()
    print(f"Gave {gateway} {len(new):,} labels; it had {len(labels) - len(new):,} already.", file=sys.stderr)
