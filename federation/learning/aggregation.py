"""The coordinator's half of a round: check the updates and combine them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from feature_extractor.errors import InputError
from federation.learning.combine import Combined, robust_mean, weighted_mean
from federation.learning.momentum import coasted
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
    bundle: Bundle,
    updates: Mapping[str, bytes],
    settings: RoundSettings,
    trusted: Collection[str] = (),
    previous: Bundle | None = None,
) -> Aggregate:
    """For `robust` and `fedavg`. One bad update never fails the round.

    `trusted` names the agents that hold operator labels. `previous`, the model that `bundle` was trained
    from, matters only with momentum.
    """
    decoded, left_out = {}, {}
    for agent in sorted(updates):
        try:
            decoded[agent] = decode_update(bundle, updates[agent])
        except InputError as error:
            left_out[agent] = str(error)
    if not decoded:
        return Aggregate(None, [], left_out, {})
    agents = list(decoded)
    changes = np.stack([update.change for update in decoded.values()])
    rows = np.array([update.rows for update in decoded.values()])
    if settings.aggregation == "fedavg":
        combined = Combined(weighted_mean(changes, rows))
    else:
        is_trusted = np.array([agent in trusted for agent in agents])
        combined = robust_mean(changes, rows, is_trusted, float(np.linalg.norm(bundle.vector())))
    left_out |= {agents[index]: reason for index, reason in combined.left_out.items()}
    return Aggregate(
        bundle.weights_from(coasted(bundle, previous, settings) + combined.change),
        [agent for agent in agents if agent not in left_out],
        left_out,
        {agents[index]: reason for index, reason in combined.limited.items()},
    )
