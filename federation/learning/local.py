"""An agent's half of a round: train on local samples, and turn the change into bytes."""

from dataclasses import dataclass

import numpy as np

from federation.learning.privacy import privatize
from federation.learning.settings import RoundSettings
from federation.learning.update import Update, encode_update
from models.bundle import Bundle
from models.samples import Samples
from models.schema import Floats
from models.training import Stop, fit


@dataclass(frozen=True, slots=True)
class Contribution:
    update: bytes
    residual: Floats  # what rounding lost: pass it to the next round


def client_round(
    bundle: Bundle,
    samples: Samples,
    settings: RoundSettings,
    residual: Floats | None = None,
    *,
    seed: int | None = None,
    stop: Stop = lambda: False,
) -> Contribution:
    """Raises `Interrupted` once `stop` returns true. Only simulations set `seed`: it reveals the noise."""
    random = np.random.default_rng(seed)
    trained = fit(bundle, samples, settings.training, seed=int(random.integers(1 << 63)), stop=stop)
    change, rows = trained.vector() - bundle.vector(), len(samples)
    if settings.privacy:
        change, rows = privatize(change, settings.privacy, random), 1  # the count is private too
    if residual is not None and residual.shape == change.shape:
        change = change + residual
    return Contribution(*encode_update(bundle, Update(change, rows), settings.quantize))
