"""Rebuilds what ships in models/pretrained."""

from pathlib import Path

import numpy as np

from models import pretrained, recipe
from models.captures import without_networks
from models.manifest import read_manifest
from models.samples import Samples

# The README's first example and the end-to-end tests need networks that the model has never seen.
HELD_OUT_NETWORKS = ("sanders", "lemay")
_REFERENCE_ROWS = (3000, 700, 700, 500, 100)  # of each class
_VALIDATION_ROWS = (10_000, 700, 700, 500, 100)


def _draw(samples: Samples, counts: tuple[int, ...]) -> Samples:
    random = np.random.default_rng(0)
    rows = [
        random.permutation(np.flatnonzero(samples.labels == label))[:count]
        for label, count in enumerate(counts)
    ]
    drawn = samples[np.concatenate(rows)]
    return Samples(drawn.schema, drawn.features, drawn.labels)


def rebuild(training: Path, validation: Path, public: Path) -> None:
    """Only lab traffic goes into the two sample sets: rows of the public captures are not ours to ship."""
    real = [
        capture for capture in without_networks(read_manifest(public), HELD_OUT_NETWORKS) if capture.may_train
    ]
    lab = recipe.gather(read_manifest(training), recipe.LAB_ROWS)
    recipe.train_live([lab, recipe.gather(real, recipe.REAL_ROWS)]).save(pretrained.BUNDLE)
    _draw(lab, _REFERENCE_ROWS).save(pretrained.REFERENCE)
    _draw(recipe.gather(read_manifest(validation), recipe.LAB_ROWS), _VALIDATION_ROWS).save(
        pretrained.VALIDATION
    )
