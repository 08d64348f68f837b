"""The coordinator's half of a round: check the updates and combine them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from feature_extractor.errors import InputError
from federation.learning.settings import RoundSettings
from federation.learning.update import decode_update
from models.bundle import Bundle
from models.schema import Floats


@dataclass(frozen=True, slots=True)
class Aggregate:
    weights: dict[str, Floats] | None  # None if no update could be used
    used: list[str]
    left_out: dict[str, str]  # agent -> why
    limited: dict[str, str]  # agents in `used` whose say was cut down -> how


def server_round(
    bundle: Bundle, updates: Mapping[str, bytes], settings: RoundSettings, trusted: Collection[str] = ()
) -> Aggregate:
    """`trusted` names the agents that hold operator labels. One bad update never fails the round."""
    decoded, left_out = {}, {}
    for agent in sorted(updates):
        try:
            decoded[agent] = decode_update(bundle, updates[agent])
        except InputError as error:
            left_out[agent] = str(error)
    if not decoded:
        return Aggregate(None, [], left_out, {})
    change = np.average(
        [u.change for u in decoded.values()], axis=0, weights=[u.rows for u in decoded.values()]
    )
    return Aggregate(bundle.weights_from(bundle.vector() + change), list(decoded), left_out, {})
