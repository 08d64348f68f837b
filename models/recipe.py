"""How the shipped model is made, from lab captures and real ones."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from models.architecture import LEAN
from models.bundle import Bundle
from models.captures import samples_of
from models.live import LIVE
from models.manifest import LabelledCapture
from models.samples import Samples
from models.settings import TrainingSettings

# From one capture, for each class. Real captures are few, and each may say more.
LAB_ROWS, REAL_ROWS = 300, 1000
SETTINGS = TrainingSettings(epochs=20, batch_size=512, learning_rate=0.01, weight_decay=0.02)
_FULL_VOICE = 50  # rows; a capture's class with fewer is weighted up towards this many


def gather(captures: Iterable[LabelledCapture], rows_per_class: int) -> Samples:
    parts = list(map(partial(samples_of, rows_per_class=rows_per_class), captures))
    for part in parts:
        part.weights *= np.sqrt(np.maximum(_FULL_VOICE / part.class_counts()[part.labels], 1))
    return Samples.concatenate([Samples.empty(LIVE), *parts])


def train_live(parts: list[Samples], seed: int = 0) -> Bundle:
    from models.training import train

    return train(Samples.concatenate(parts), LEAN, SETTINGS, seed=seed)
