"""What ships in the package. `python -m lab model` rebuilds it; docs/model-card.md describes it."""

import lzma
from pathlib import Path

from models.bundle import Bundle
from models.samples import Samples

BUNDLE, REFERENCE, VALIDATION = (
    Path(__file__).with_name(name)
    for name in ("live.bundle", "reference.samples.xz", "validation.samples.xz")
)


def shipped_bundle() -> Bundle:
    return Bundle.load(BUNDLE)


def reference_samples() -> Samples:
    """Lab traffic that every agent trains on, so that a site with no attacks does not erase them."""
    return Samples.from_bytes(lzma.decompress(REFERENCE.read_bytes()))


def validation_samples() -> Samples:
    """Lab traffic that no one trains on, for judging candidates."""
    return Samples.from_bytes(lzma.decompress(VALIDATION.read_bytes()))
