"""What a gateway trains on in one round: its own samples, held in place by the shipped reference set.

Reference rows are trained towards a model's answers, not towards their labels. They are few, and fitting them
afresh would trade away what the shipped model learned from far more.
"""

from dataclasses import dataclass

import numpy as np

from federation.learning.settings import RoundSettings
from federation.learning.variations import columns_matching, strays_towards, varied
from models.bundle import Bundle
from models.inference import Classifier
from models.pretrained import reference_samples, shipped_bundle
from models.samples import Samples
from models.schema import NORMAL, Floats

PRESUMED_WEIGHT = 0.25  # also what marks a row as only presumed normal: a label always weighs more
SURE = 0.99  # a model that gives a row's class less than this is in doubt about it
LABEL_VARIATIONS = 1500
REFERENCE_VARIATIONS = 6000
HARMLESS_SPREAD = 0.3  # excusing one pattern must not excuse the attacks that resemble it
_UNDER_WAY = 64  # connections from one source: its first few look like anyone's


@dataclass(frozen=True, slots=True)
class Lesson:
    samples: Samples
    soft_labels: Floats  # for the leading rows
    settings: RoundSettings


def prepare_lesson(
    bundle: Bundle, local: Samples, settings: RoundSettings, seed: int | None = None
) -> Lesson:
    local, shipped_rows = local.select(bundle.schema), reference_samples()
    reference, as_shipped = shipped_rows.select(bundle.schema), _answers(shipped_bundle(), shipped_rows)
    belief = _answers(bundle, local)[np.arange(len(local)), local.labels]
    is_labelled = local.weights > PRESUMED_WEIGHT
    # Since a row was kept, the fleet may have learned that it was an attack.
    labelled, presumed = local[is_labelled], local[~is_labelled & (belief >= SURE)]

    if not len(labelled):
        # Pulling every row back would undo what other sites teach, so only rows that changed class are.
        now = _answers(bundle, reference)
        has_changed = now.argmax(axis=1) != as_shipped.argmax(axis=1)
        brief = settings.training.model_copy(update={"fewest_steps": 0})
        return Lesson(
            Samples.concatenate([reference, presumed]),
            np.where(has_changed[:, None], as_shipped, now),
            settings.model_copy(update={"training": brief}),
        )

    random, background = np.random.default_rng(seed), reference[reference.labels == NORMAL]
    originals = reference[random.integers(len(reference), size=REFERENCE_VARIATIONS)]
    surroundings = varied(originals, np.ones(len(originals), np.float32), background, random)
    surroundings = surroundings[~strays_towards(surroundings, originals, labelled)]
    drawn = _most_instructive(labelled, belief[is_labelled], random)
    spread = np.where(drawn.labels == NORMAL, HARMLESS_SPREAD, 1)
    return Lesson(
        Samples.concatenate(
            [reference, surroundings, presumed, labelled, varied(drawn, spread, background, random)]
        ),
        np.concatenate([as_shipped, _answers(bundle, surroundings)]),
        settings,
    )


def _most_instructive(labelled: Samples, belief: Floats, random: np.random.Generator) -> Samples:
    """Favours what has not been learned yet, so that old labels do not crowd out a new one."""
    connections = labelled.features[:, columns_matching(labelled, "^source_connections_15m$")]
    chances = np.nansum(connections, axis=1, dtype=float).clip(1, _UNDER_WAY) * (1.1 - belief)
    chances *= labelled.weights
    return labelled[random.choice(len(labelled), LABEL_VARIATIONS, p=chances / chances.sum())]


def _answers(bundle: Bundle, samples: Samples) -> Floats:
    return Classifier(bundle).probabilities(samples.select(bundle.schema).features)
