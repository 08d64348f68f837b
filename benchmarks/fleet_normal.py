"""What the fleet's model of normal adds at a new site: `python -m benchmarks.fleet_normal [--held-back]`.

Twelve of the lab's grid sites train it, on three days each. At further sites, an intrusion begins in the
first hour and the first day is watched. Other further sites have two months with no attack and no verdict.
What is usual differs from fleet to fleet, so the further sites are dealt out among several.
The model was developed on the seeds "development", "test" and "third".
"""

import argparse
import importlib
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path
from string import ascii_letters
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.quiet_sites import MONTH, false_incidents, incidents_in, is_told_of
from edge_agent.simulation import ROUNDS, exchanges_in, train_fleet
from federation.learning.normal_fit import fit_site
from federation.learning.normal_rounds import combine_sites
from lab.composed.grid_life import GridLife
from lab.composed.grid_site import DAY, HOUR, PCAP_HEADER, GridSite, text
from lab.composed.quiet_intrusions import QUIET_INTRUSIONS, Intrusion
from models.bundle import Bundle
from models.normal.exchanges import Exchanges
from models.normal.model import PART, NormalModel
from models.normal.shares import empty_weights
from models.parts import flattened
from models.pretrained import shipped_bundle
from models.schema import Floats

_FLEET_SITES, _TRAINING_DAYS = 12, 3
_MONTHS = ("first", "second")


Bundles = dict[str, Bundle]


def _written(life: GridLife, days: int, folder: Path) -> Path:
    with (folder / "site.pcap").open("wb") as file:
        life.write(file, days)
    return Path(file.name)


def _hostile_vote(of_traffic: float, of_checks: float) -> Floats:
    """Each weight acts in one direction, so those who know the defence send only the extremes."""
    vote = empty_weights()
    for name, shares in vote.items():
        shares[:] = of_checks if name.startswith("fails") else of_traffic
    return flattened(vote)


def _with_hostile_third(sites: list[Exchanges], vote: Floats) -> Bundle:
    honest, part = sites[: 2 * len(sites) // 3], None
    for _ in range(ROUNDS):
        votes = [fit_site(exchanges, part) for exchanges in honest]
        part = combine_sites(np.stack(votes + [vote] * (len(sites) - len(honest))))
    assert part
    return replace(shipped_bundle(), parts={PART: part})


def _pooled(sites: list[Exchanges]) -> Bundle:
    """One model of all their traffic. It has no site to hold back, so every check counts."""
    model = NormalModel.from_vector(fit_site(np.concatenate(sites), None), sites=1)
    model.shares["fails"][:] = 0
    return replace(shipped_bundle(), parts={PART: model.to_part()})


def _bundles(seed: str, folder: Path) -> Bundles:
    lives = [GridLife(GridSite(f"{seed} fleet {number}")) for number in range(_FLEET_SITES)]
    sites = [exchanges_in([_written(life, _TRAINING_DAYS, folder)]) for life in lives]
    return {
        "alone": shipped_bundle(),
        "pooled": _pooled(sites),
        "federated": train_fleet(shipped_bundle(), dict(zip(ascii_letters, sites, strict=False))).bundle,
        "third hides": _with_hostile_third(sites, _hostile_vote(1, 1)),
        "third shouts": _with_hostile_third(sites, _hostile_vote(0, 0)),
        "third disarms": _with_hostile_third(sites, _hostile_vote(0, 1)),
    }


def _finders(intrusion: Intrusion, seed: str, bundles: Bundles, folder: Path) -> list[str]:
    """An incident that the same site raises without the intrusion does not count."""
    site, ordinary_day, intruded_day = GridSite(seed), folder / "ordinary.pcap", folder / "intruded.pcap"
    GridLife(site).next_day()

    def write(path: Path) -> None:
        packets = list(site.packets)
        with path.open("wb") as file:
            file.write(PCAP_HEADER)
            site.flush(file, site.start + DAY)
        site.packets = packets

    write(ordinary_day)
    at = site.start + site.random.uniform(0.3, 0.9) * HOUR
    culprit = text(intrusion(site, at))
    write(intruded_day)

    def finds(bundle: Bundle) -> bool:
        usual = {incident.summary for incident in incidents_in(ordinary_day, bundle)}
        return is_told_of(
            culprit, at, [i for i in incidents_in(intruded_day, bundle) if i.summary not in usual]
        )

    return [name for name, bundle in bundles.items() if finds(bundle)]


def _false_by_month(seed: str, bundles: Bundles, folder: Path) -> list[Counter[str]]:
    life, months = GridLife(GridSite(seed)), [Counter[str]() for _ in _MONTHS]
    capture = _written(life, len(_MONTHS) * MONTH, folder)
    for name, bundle in bundles.items():
        for incident in false_incidents(life, incidents_in(capture, bundle)):
            months[int((incident.first_seen - life.site.start) / DAY / MONTH)][name] += 1
    return months


def _print_row(counts: Counter[str], bundles: Bundles, what: str) -> None:
    print(*(f"{counts[name]:>13}" for name in bundles), f" {what}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", default="unseen")
    parser.add_argument("--fleets", type=int, default=4, help="each meets every kind of intrusion once")
    parser.add_argument("--quiet-sites", type=int, default=4, help="for each fleet")
    parser.add_argument("--held-back", action="store_true", help="those written after the model was frozen")
    options, kinds = parser.parse_args(), QUIET_INTRUSIONS
    if options.held_back:
        kinds = importlib.import_module("lab.composed.held_back_intrusions").HELD_BACK
    with TemporaryDirectory() as scratch:
        folder, found, false = Path(scratch), Counter[str](), [Counter[str]() for _ in _MONTHS]
        seeds = [f"{options.seed} {number}" for number in range(options.fleets)]
        fleets = {seed: _bundles(seed, folder) for seed in seeds}
        columns = fleets[seeds[0]]
        print(*(f"{name:>13}" for name in columns))
        for kind, intrusion in kinds.items():
            finders = Counter[str]()
            for seed, bundles in fleets.items():
                finders.update(_finders(intrusion, f"{seed} {kind}", bundles, folder))
            _print_row(finders, columns, kind)
            found += finders
        _print_row(found, columns, f"found of {len(fleets) * len(kinds)}")
        for seed, number in product(seeds, range(options.quiet_sites)):
            for total, more in zip(
                false, _false_by_month(f"{seed} {number}", fleets[seed], folder), strict=True
            ):
                total += more
        for month, total in zip(_MONTHS, false, strict=True):
            _print_row(
                total,
                columns,
                f"false incidents in the {month} month of {len(seeds) * options.quiet_sites} sites",
            )


if __name__ == "__main__":
    main()
