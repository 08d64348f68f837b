"""The coordinator's half of a round: check the updates and combine them, part by part."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from feature_extractor.errors import InputError
from federation.learning.combine import Combined, robust_mean, weighted_mean
from federation.learning.settings import Aggregation
from federation.learning.tasks import Start
from federation.learning.update import Change, decode_update
from federation.learning.votes import counted
from models.schema import Floats

FEWEST_VOICES = 3  # among so many, one alone decides nothing


@dataclass(slots=True)
class Aggregate:
    changes: dict[str, Floats] = field(default_factory=dict)  # of the parts that some gateway trained
    used: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # agent -> why
    limited: dict[str, str] = field(default_factory=dict)  # agents in `used` whose say was cut down -> how
    well_formed: int = 0  # updates, some of which may be too unlike the others to be used
    voices: dict[str, int] = field(default_factory=dict)  # how many gateways trained each part


def server_round(start: Start, updates: Mapping[str, bytes], aggregation: Aggregation) -> Aggregate:
    """For `robust` and `fedavg`. One bad update never fails the round."""
    result, decoded = Aggregate(), {}
    for agent in sorted(updates):
        try:
            decoded[agent] = decode_update(start, updates[agent])
        except InputError as error:
            result.left_out[agent] = str(error)
    result.well_formed, heard, unheard = len(decoded), set(), {}
    for name, weights in start.weights.items():
        agents = [
            agent
            for agent, changes in decoded.items()
            if name in changes and start.teachers.get(name, agent) == agent
        ]
        if not agents:
            continue
        changes = [decoded[agent][name] for agent in agents]
        result.voices[name] = len(agents)
        if name in start.asked:
            combined = Combined(counted(_stacked(changes)[0], start.asked[name]))
        elif aggregation == "fedavg" or name in start.teachers:
            combined = Combined(weighted_mean(*_stacked(changes)))
        else:
            # Where few have anything to say on a part, the silent count as wanting no change.
            silent = min(FEWEST_VOICES, len(decoded)) - len(changes)
            changes += [Change(np.zeros_like(weights), changes[0].rows)] * silent
            combined = robust_mean(*_stacked(changes), float(np.linalg.norm(weights)))
        result.changes[name] = combined.change
        for index, agent in enumerate(agents):
            if index in combined.left_out:
                unheard[agent] = combined.left_out[index]
                continue
            heard.add(agent)
            if index in combined.limited:
                result.limited[agent] = combined.limited[index]
    # An update counts as used if any of its parts was.
    result.left_out |= {agent: why for agent, why in unheard.items() if agent not in heard}
    result.limited |= {agent: why for agent, why in unheard.items() if agent in heard}
    result.used = [agent for agent in decoded if agent not in result.left_out]
    return result


def _stacked(changes: list[Change]) -> tuple[Floats, np.ndarray]:
    return np.stack([change.values for change in changes]), np.array([change.rows for change in changes])
