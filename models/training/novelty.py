"""Trains the second model of a data set, on normal rows alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from models.novelty import LARGEST_LOGIT, Layout, Novelty
from models.parts import Part
from models.samples import Samples
from models.schema import NORMAL
from models.training.settings import TrainingSettings
from models.training.trainer import Trainer, seed_torch

# Of held-back normal rows. Chosen on kinds of attack and clusters of normal rows that were held out of
# NSL-KDD's training file: `python -m research.novelty_threshold`.
FLAGGED_SHARE = 0.006
HOLD_BACK_EVERY = 8


def fit_novelty(part: Part, samples: Samples, settings: TrainingSettings, seed: int) -> Part:
    normal = samples.features[samples.labels == NORMAL]
    normal = np.delete(normal, slice(None, None, HOLD_BACK_EVERY), axis=0)
    if not len(normal):
        return part
    layout = Layout.of_part(part, samples.schema)
    reads, members = torch.from_numpy(layout.reads), torch.from_numpy(layout.members)
    weights = nn.ParameterDict({name: torch.tensor(array) for name, array in part.weights.items()})

    def mean_surprise(bins: Tensor, _: Tensor) -> Tensor:
        hidden = nn.functional.linear(bins, weights["weight"] * reads, weights["hidden_bias"]).relu()
        logits = torch.addmm(weights["output_bias"], hidden, weights["weight"] * (1 - reads))
        logits = logits.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
        return ((logits.exp() @ members).log().sum() - (logits * bins).sum()) / len(bins)

    seed_torch(seed)
    once = settings.model_copy(update={"epochs": 1, "proximal": 0})
    bins = torch.from_numpy(layout.one_hot(normal))
    Trainer(weights, mean_surprise, bins, torch.empty(len(bins)), once).run()
    return replace(part, weights={name: tensor.detach().numpy() for name, tensor in weights.items()})


def with_threshold(part: Part, clients: list[Samples]) -> Part:
    """Each client proposes one from the normal rows that it held back, and the median holds."""
    novelty = Novelty(part, clients[0].schema)
    held_back = (rows.features[rows.labels == NORMAL][::HOLD_BACK_EVERY] for rows in clients)
    proposals = [np.quantile(novelty.surprise(rows), 1 - FLAGGED_SHARE) for rows in held_back if len(rows)]
    threshold = float(np.median(proposals)) if proposals else None
    return replace(part, about={**part.about, "threshold": threshold})
