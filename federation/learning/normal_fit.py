"""A gateway's half of a round for the model of normal: how likely each exchange is at its own site."""

import numpy as np
import torch
from torch import Tensor, nn

from models.normal.exchanges import CLASSES, Exchanges, classes_of, kinds_of
from models.normal.model import LAYOUT, USUAL_SHARE, NormalModel
from models.normal.shares import AMOUNTS, TRAFFIC_AMOUNTS, Check, Shares, empty_weights, service_buckets
from models.parts import Part, flattened
from models.schema import Floats
from models.training.settings import TrainingSettings
from models.training.trainer import Trainer, seed_torch

_TRAINING = TrainingSettings(epochs=1, fewest_steps=300, batch_size=256, learning_rate=0.1)
_LEAST_SPREAD = 0.25  # levels. One relation alone would have none, though tomorrow it will differ.
_MOST_ALIKE = 4  # relations of a kind that count towards its extremes, so that a large site is no laxer
# The vote for what is usual already, of a site that lacks it. So what half the sites do stays usual, whether
# a round draws other sites or a hostile third denies it. It goes once fewer than one site in six does it.
_NO_OBJECTION = 1 / 3


def fit_site(exchanges: Exchanges, current: Part | None) -> Floats:
    """The model of a fleet that had only this site, as one vector."""
    exchanges, own = _distinct(exchanges), empty_weights()
    delivered = exchanges[exchanges["is_delivered"]]
    own["kinds"][kinds_of(delivered)] = 1
    own["services"][service_buckets(delivered)] = 1
    if len(delivered):
        own |= _fitted_amounts(delivered)
    for name in TRAFFIC_AMOUNTS:
        own[name] = _with_absent_classes(own[name])
    # One of an earlier layout has no say on the newer amounts, so no check can be tried against it.
    fleet = NormalModel.from_part(current) if current and current.about.get("layout") == LAYOUT else None
    if fleet:
        for name in ("kinds", "services", *AMOUNTS):
            is_usual = fleet.shares[name] >= USUAL_SHARE
            own[name][is_usual] = own[name][is_usual].clip(_NO_OBJECTION)
    _note_failures(exchanges, own, fleet)
    return flattened(own)


def _distinct(exchanges: Exchanges) -> Exchanges:
    """Or a thousand meters that are read alike would drown the one upload beside them."""
    rounded = exchanges.copy()
    for name in AMOUNTS:
        rounded[name] = np.round(4 * rounded[name]) / 4
    return np.unique(rounded)


class _Levels(nn.Module):
    """A logistic distribution of levels for each kind of exchange."""

    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.centre, self.spread = nn.Parameter(torch.zeros(kinds)), nn.Parameter(torch.zeros(kinds))

    def scale(self, kinds: Tensor) -> Tensor:
        return nn.functional.softplus(self.spread[kinds]) + _LEAST_SPREAD

    def forward(self, kinds: Tensor, levels: Tensor) -> Tensor:
        return (levels - self.centre[kinds]) / self.scale(kinds)

    def loss(self, kinds: Tensor, levels: Tensor) -> Tensor:
        """The negative log-likelihood."""
        distance = self(kinds, levels)
        return (distance + 2 * nn.functional.softplus(-distance) + self.scale(kinds).log()).mean()


def _fitted_amounts(exchanges: Exchanges) -> Shares:
    """All their tables are fitted as one, each below the last."""
    starts = np.cumsum([0, *(amount.rows for amount in AMOUNTS.values())])
    rows = [
        start + amount.rows_of(exchanges) for start, amount in zip(starts, AMOUNTS.values(), strict=False)
    ]
    levels = np.concatenate([exchanges[name] for name in AMOUNTS])
    shape = starts[-1], max(amount.levels for amount in AMOUNTS.values())
    tables = np.split(_chance_of_reaching(np.concatenate(rows), levels, shape), starts[1:-1])
    return {name: table[:, : AMOUNTS[name].levels] for name, table in zip(AMOUNTS, tables, strict=True)}


def _chance_of_reaching(kinds: np.ndarray, levels: Floats, shape: tuple[int, int]) -> Floats:
    """For each kind and level, how likely it is that some relation of that kind here reaches that level."""
    seed_torch(0)
    fitted = _Levels(shape[0])
    Trainer(fitted, fitted.loss, torch.from_numpy(kinds), torch.tensor(levels.tolist()), _TRAINING).run()
    with torch.no_grad():
        below = fitted(torch.arange(shape[0])[:, None], torch.arange(1, shape[1] + 1)).sigmoid().numpy()
    relations = np.bincount(kinds, minlength=shape[0]).clip(max=_MOST_ALIKE)
    chances = 1 - below ** relations[:, None]
    # One distribution fits badly where a kind has both small and large exchanges.
    np.maximum.at(chances, kinds, levels[:, None] >= np.arange(1, shape[1] + 1))
    return chances.astype(np.float32)


def _with_absent_classes(table: Floats) -> Floats:
    """For a class that it lacks, a site allows the most that it does in that activity.

    Otherwise whatever harmless thing a minority does would be too much.
    """
    by_activity = table.reshape(-1, CLASSES[-1], table.shape[-1])
    is_present = by_activity.any(axis=-1, keepdims=True)
    return np.where(is_present, by_activity, by_activity.max(axis=0)).reshape(table.shape)


def _note_failures(exchanges: Exchanges, own: Shares, fleet: NormalModel | None) -> None:
    """Which checks this site fails under the fleet's model, once its own say is taken out of that."""
    if fleet is None or fleet.sites < 2:
        own["fails"][:] = 1  # none is trusted before it has been tried
        return
    others = {
        name: (shares * fleet.sites - own[name]) / (fleet.sites - 1) for name, shares in fleet.shares.items()
    }
    failures = NormalModel(others, fleet.sites - 1).failures(exchanges)
    checks, places = failures.nonzero()
    own["fails"][checks, classes_of(exchanges)[places]] = 1
    is_telling = fleet.is_telling(exchanges)[Check.MORE]  # nowhere, until it has been tried
    own["fails_more"][:] = failures[Check.MORE, is_telling].any() or not is_telling.any()
