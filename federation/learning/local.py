"""A gateway's half of a round: turns its changes into the bytes that it sends."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from feature_extractor.errors import InputError
from federation.learning.encrypted_round import encrypted_update
from federation.learning.key_authority import GatewayKeys
from federation.learning.privacy import privatize
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Start
from federation.learning.update import Change, Changes, encode_update
from models.schema import Floats


@dataclass(frozen=True, slots=True)
class Contribution:
    update: bytes
    residuals: dict[str, Floats]  # what rounding lost of each part: pass them to the next round


def contribute(
    start: Start,
    changes: Changes,
    settings: RoundSettings,
    residuals: Mapping[str, Floats],
    keys: GatewayKeys | None,
    random: np.random.Generator,
) -> Contribution:
    """Only simulations seed `random`: its seed reveals the noise."""
    if keys and settings.aggregation != "encrypted":
        raise InputError("this agent holds a fleet key, so it sends no update in the clear")
    if settings.privacy:
        changes = privatize(start, changes, settings.privacy, random)
    if settings.aggregation == "encrypted":
        if not keys:
            raise InputError("encrypted aggregation needs the fleet key")
        return Contribution(encrypted_update(keys, start, changes), {})
    changes = dict(changes)
    for name in changes.keys() & residuals.keys():
        if residuals[name].shape == changes[name].values.shape:
            changes[name] = Change(changes[name].values + residuals[name], changes[name].rows)
    return Contribution(*encode_update(start, changes, settings.quantize))
