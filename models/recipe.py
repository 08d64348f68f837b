"""How the shipped model is made, from lab captures and real ones."""

from collections.abc import Iterable

import numpy as np

from models.architecture import LEAN
from models.bundle import Bundle
from models.captures import samples_of
from models.live import LIVE
from models.manifest import LabelledCapture
from models.samples import Samples
from models.settings import TrainingSettings

# From one capture, for each class. Real captures are few, and each may say more.
LAB_ROWS, REAL_ROWS = 200, 1000
SETTINGS = TrainingSettings(epochs=15, batch_size=512, learning_rate=0.01, weight_decay=0.1)
# Until it shows one of these, such a connection is like any other, and would only teach false alarms.
_SIGNS = {"u2r": ["root_shell"], "r2l": [name for name in LIVE.names if "auth_failures" in name]}
_FULL_VOICE = 50  # rows; a capture's class with fewer is weighted up towards this many


def gather(captures: Iterable[LabelledCapture], rows_per_class: int) -> Samples:
    parts = []
    for capture in captures:
        part = samples_of(capture, LIVE, rows_per_class)
        for traffic_class, signs in _SIGNS.items():
            is_plain = part.features[:, list(map(LIVE.names.index, signs))].max(axis=1) < 0.1
            part = part[(part.labels != LIVE.classes.index(traffic_class)) | ~is_plain]
        part.weights *= np.sqrt(np.maximum(_FULL_VOICE / part.class_counts()[part.labels], 1))
        parts.append(part)
    return Samples.concatenate([Samples.empty(LIVE), *parts])


def train_live(parts: list[Samples], seed: int = 0) -> Bundle:
    from models.training import train

    return train(Samples.concatenate(parts), LEAN, SETTINGS, seed=seed)
