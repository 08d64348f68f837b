"""What a gateway trains on in one round: its own samples, held in place by the shipped reference set."""

from dataclasses import dataclass

import numpy as np

from federation.learning.settings import RoundSettings
from models.bundle import Bundle
from models.inference import Classifier
from models.pretrained import reference_samples, shipped_bundle
from models.samples import Samples
from models.schema import Floats

PRESUMED_WEIGHT = 0.25  # also what marks a row as only presumed normal: a label always weighs more
SURE = 0.99  # a model that gives a row's class less than this is in doubt about it


@dataclass(frozen=True, slots=True)
class Lesson:
    samples: Samples
    soft_labels: Floats  # for the leading rows
    settings: RoundSettings


def prepare_lesson(bundle: Bundle, local: Samples, settings: RoundSettings) -> Lesson:
    """The reference rows are trained towards the shipped model's answers, not towards their labels.

    They are few, and fitting them afresh would trade away what that model learned from far more. This way a
    gateway with nothing to teach sends next to no change, and one with news keeps the rest as it was.
    """
    local = local.select(bundle.schema)
    in_doubt = _answers(bundle, local)[np.arange(len(local)), local.labels] < SURE
    presumed = local.weights <= PRESUMED_WEIGHT
    if not (in_doubt & ~presumed).any():
        brief = settings.training.model_copy(update={"fewest_steps": 0})
        settings = settings.model_copy(update={"training": brief})
    reference = reference_samples()
    # Since a row was kept, the fleet may have learned that it was an attack.
    samples = Samples.concatenate([reference.select(bundle.schema), local[~(in_doubt & presumed)]])
    return Lesson(samples, _answers(shipped_bundle(), reference), settings)


def _answers(bundle: Bundle, samples: Samples) -> Floats:
    return Classifier(bundle).probabilities(samples.select(bundle.schema).features)
