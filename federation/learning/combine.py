"""Aggregators as plain array functions: one row of `changes` per agent."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from models.schema import Floats

MOST_ROWS = 3.0  # times the median claim
LONGEST = 2.0  # times the median norm: a longer change is shortened to this
OUTLANDISH = 8.0  # times the median norm: a longer change is left out
AT_REST = 0.01  # of the model's own norm: a fleet with a shorter median change has nothing to learn
HOSTILE_SHARE = 0.2
TRUSTED_WEIGHT = 4.0
TRUSTED_SHARES = (0.25, 0.5)  # the least and most say of all the trusted agents together, by their rows
TRUSTED_REACH = 0.5  # of the model's own norm


@dataclass(slots=True)
class Combined:
    change: Floats
    left_out: dict[int, str] = field(default_factory=dict)  # by row
    limited: dict[int, str] = field(default_factory=dict)


def weighted_mean(changes: Floats, shares: np.ndarray) -> Floats:
    """FedAvg (McMahan et al., 2017)."""
    return np.einsum("i,ij->j", (shares / shares.sum()).astype(np.float32), changes)


def trimmed_mean(changes: Floats, shares: np.ndarray, cut: int) -> Floats:
    """Weight by weight, the mean without the `cut` lowest and highest values (Yin et al., 2018)."""
    if not cut:
        return weighted_mean(changes, shares)
    ordered = np.sort(changes, axis=0)
    kept = (changes >= ordered[cut]) & (changes <= ordered[-1 - cut])
    shares = shares.astype(np.float32)
    return np.einsum("i,ij,ij->j", shares, kept, changes) / np.einsum("i,ij->j", shares, kept)


def robust_mean(changes: Floats, rows: np.ndarray, trusted: NDArray[np.bool_], model_norm: float) -> Combined:
    """Bounds what any minority can do, yet hears an agent that holds operator labels when it stands alone."""
    result = Combined(np.zeros(changes.shape[1], np.float32))
    most_rows = int(MOST_ROWS * _lower_median(rows))
    for index in np.flatnonzero(rows > most_rows).tolist():
        result.limited[index] = f"its claim of {rows[index]:,} samples was capped at {most_rows:,}"
    shares = np.minimum(rows, most_rows).astype(np.float64)

    norms = np.sqrt(np.einsum("ij,ij->i", changes, changes))
    at_rest = max(AT_REST * model_norm, float(np.finfo(np.float32).eps))
    usual = max(_lower_median(norms), at_rest)
    # Beside a fleet at rest any honest training looks huge, and leaving it out could cost the quorum.
    plausible = OUTLANDISH * usual if usual > at_rest else TRUSTED_REACH * model_norm
    limits = np.where(trusted, max(LONGEST * usual, TRUSTED_REACH * model_norm), LONGEST * usual)
    # Of two agents, neither is the odd one out.
    heard = trusted | (norms <= plausible) | (len(changes) < 3)
    for index in np.flatnonzero(norms > limits).tolist():
        size = f"its change is {norms[index] / usual:,.1f} times the usual size"
        if heard[index]:
            result.limited[index] = "; ".join(
                filter(None, [result.limited.get(index), f"{size}, and was clipped"])
            )
        else:
            result.limited.pop(index, None)
            result.left_out[index] = size
    clipped = changes * (limits / np.maximum(norms, limits)).astype(np.float32)[:, None]

    count = int(heard.sum())
    cut = min(max(1, int(HOSTILE_SHARE * count)), (count - 1) // 2)
    result.change = trimmed_mean(clipped[heard], shares[heard], cut)
    if trusted.any():
        # Those whose labels are long learned send next to nothing, and must not water down one with news.
        urgency = shares * np.maximum(np.minimum(norms, limits), usual) ** 2
        news = weighted_mean(clipped[trusted], urgency[trusted])
        by_rows = shares[trusted].sum() / shares[heard].sum()
        result.change += _trusted_pull(news, result.change, by_rows, float(limits.max()))
    return result


def _trusted_pull(news: Floats, consensus: Floats, by_rows: float, limit: float) -> Floats:
    """Goes no further than the trusted agents' share of the longest change allowed them.

    Within that, news counts in full while the others have little to say: halfway to a model that has
    learned a new attack lies one that is often worse than both.
    """
    say = float(np.clip(TRUSTED_WEIGHT * by_rows, *TRUSTED_SHARES))
    way, tiny = news - consensus, float(np.finfo(np.float32).eps)
    loudness = float(news @ news / (news @ news + consensus @ consensus + tiny))
    return way * max(say, min(loudness, say * limit / (float(np.linalg.norm(way)) + tiny)))


def _lower_median(values: np.ndarray) -> float:
    """Half of the agents cannot raise it."""
    return float(np.quantile(values, 0.5, method="lower"))
