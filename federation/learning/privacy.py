"""Differential privacy for a whole site's data, applied before an update leaves the gateway."""

import numpy as np

from federation.learning.settings import Privacy
from models.schema import Floats


def privatize(change: Floats, privacy: Privacy, random: np.random.Generator) -> Floats:
    clipped = change * (privacy.clip / max(float(np.linalg.norm(change)), privacy.clip))
    return (clipped + random.normal(0, privacy.noise * privacy.clip, len(change))).astype(np.float32)
