"""Differential privacy for a whole site's data, applied before an update leaves the gateway."""

import numpy as np

from federation.learning.settings import Privacy
from models.schema import Floats


def privatize(change: Floats, privacy: Privacy, random: np.random.Generator) -> Floats:
    clipped = change * (privacy.clip / max(float(np.linalg.norm(change)), privacy.clip))
    return (clipped + random.normal(0, privacy.noise * privacy.clip, len(change))).astype(np.float32)


def epsilon(privacy: Privacy, rounds: int) -> float:
    """What a site has spent after taking part in that many rounds, at `privacy.delta`. Needs torch.

    Sampling earns no discount, since the coordinator knows who took part.
    """
    from opacus.accountants.analysis import rdp

    orders = (1 + np.geomspace(0.01, 1000, 200)).tolist()
    # Swapping a site's data for any other can move its clipped change by twice the bound.
    spent = rdp.compute_rdp(q=1.0, noise_multiplier=privacy.noise / 2, steps=rounds, orders=orders)
    return float(rdp.get_privacy_spent(orders=orders, rdp=spent, delta=privacy.delta)[0])
