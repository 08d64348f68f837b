"""`simulate --captures`: reads each site's folder, trains the fleet, and says what it has learned."""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from edge_agent.simulation import ROUNDS, captures_by_site, exchanges_in, train_fleet
from feature_extractor.errors import InputError
from federation.learning.aggregation import FEWEST_VOICES
from federation.learning.settings import RoundSettings
from meterwatch.output_files import require_writable
from meterwatch.progress import progress
from meterwatch.reading import load_packet_path
from models.normal.exchanges import Exchanges
from models.normal.model import NormalModel
from models.normal.wording import usual_kinds
from models.pretrained import shipped_bundle

_TOO_LITTLE = "a site needs six hours of traffic that is no attack (silences of over an hour hardly count)"


def simulate_sites(
    folder: Path, rounds: int | None, workers: int, output: Path | None, as_json: bool
) -> None:
    if output:
        require_writable(output)
    if rounds is not None and rounds < 1:
        raise InputError("--rounds must be 1 or more")
    load_packet_path()  # once, rather than in each worker
    with progress("Looking at the captures"):
        captures, bundle = captures_by_site(folder), shipped_bundle()
    has_labels = (folder / "manifest.csv").exists()
    sites = _read_sites(_without_attacks(captures, folder) if has_labels else captures, workers)
    if has_labels:
        from meterwatch.labelled_reading import with_lessons

        bundle, _ = with_lessons(bundle, folder, RoundSettings().training)
    with progress("Training", rounds or ROUNDS, "round") as task:
        trained = train_fleet(bundle, sites, rounds or ROUNDS, task.advance)
    if output:
        trained.bundle.save(output)
    model = NormalModel.of(trained.bundle)
    usual = usual_kinds(model) if model else []
    if as_json:
        print(json.dumps({"sites": len(sites), "usual": usual, "upload_bytes": trained.upload_bytes}))
    else:
        print(f"Usual at these {len(sites)} sites:", *(f"  {phrase}" for phrase in usual), sep="\n")
        print(f"{trained.upload_bytes:,} bytes uploaded per site per round")


def _read_sites(captures: dict[str, list[Path]], workers: int) -> dict[str, Exchanges]:
    sites, workers = {}, min(max(workers, 1), len(captures))
    with ProcessPoolExecutor(workers) as pool, progress("Reading", len(captures), "site") as task:
        for name, exchanges in zip(captures, pool.map(exchanges_in, captures.values()), strict=True):
            task.report(f"{len(exchanges):,} exchanges")
            if len(exchanges):
                sites[name] = exchanges
    if len(sites) < FEWEST_VOICES:
        raise InputError(
            f"too little traffic: {_TOO_LITTLE}, and {len(sites)} of the {FEWEST_VOICES} needed have that"
        )
    for name in sorted(captures.keys() - sites.keys()):
        print(f"meterwatch: warning: {name!r} is left out: {_TOO_LITTLE}", file=sys.stderr)
    return sites


def _without_attacks(captures: dict[str, list[Path]], folder: Path) -> dict[str, list[Path]]:
    from models.labelled_captures.manifest import read_manifest

    attacks = {capture.path.resolve() for capture in read_manifest(folder) if capture.label != "normal"}
    return {
        name: [path for path in paths if path.resolve() not in attacks] for name, paths in captures.items()
    }
