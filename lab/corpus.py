"""A folder of composed captures with its manifest."""

import csv
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from lab.composed.scenes import SCENES, compose
from models.manifest import MANIFEST, MIXED


def write_manifest(folder: Path, captures: Iterable[tuple[Path, str]]) -> None:
    with (folder / MANIFEST).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("path", "label", "attack_kind"))
        writer.writerows((path.relative_to(folder), MIXED, kind) for path, kind in captures)


def compose_corpus(folder: Path, seed: int, rounds: int) -> None:
    """Each round is one capture of every kind of attack, and as many quiet ones."""
    folder.mkdir(parents=True, exist_ok=True)
    scenes = SCENES * rounds
    paths = [folder / f"{number:04}-{scene}.pcap" for number, scene in enumerate(scenes)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(compose, scenes, [f"{seed} {number}" for number in range(len(scenes))], paths))
    write_manifest(folder, zip(paths, scenes, strict=True))
