"""Chooses the second model's threshold, from NSL-KDD's training file alone. It takes five minutes.

    python -m research.novelty_threshold [TRAINING_FILE]

Each fold is a federation that never sees a quarter of the kinds of attack, nor a quarter of the clusters of
normal rows. Those stand for new attacks, and for normal traffic that has drifted. The chosen share leaves the
most room to the nearer of two aims: to miss at most 25% of the first, and to flag at most 8% of the second.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federation.simulation.run import simulate
from federation.simulation.scenario import make_scenario
from models.datasets import nsl_kdd
from models.inference import Classifier
from models.novelty import PART, Layout, Novelty
from models.samples import Samples
from models.schema import NORMAL
from models.training.novelty import HOLD_BACK_EVERY

MOST_MISSED, MOST_FLAGGED = 0.25, 0.08
SHARES = np.array([0.002, 0.003, 0.004, 0.005, 0.006, 0.007, 0.008, 0.01, 0.0125, 0.015, 0.02, 0.03])
FOLDS = 4
CLUSTERS = 48
CLUSTERINGS = 3  # how far the held-out rows lie from the rest depends much on the draw
FEWEST_ROWS = 8  # of a kind, for its recall to mean anything


def clusters_of(normal: Samples, seed: int) -> NDArray[np.int64]:
    """Each row goes with whichever of a few random rows it has the most bins in common with."""
    bins = Layout.of(normal.schema, pieces_per_bin=1).one_hot(normal.features)
    centres = bins[np.random.default_rng(seed).choice(len(bins), CLUSTERS, replace=False)]
    return (bins @ centres.T).argmax(axis=1)


def folds_of(groups: np.ndarray) -> NDArray[np.int64]:
    """Each row's fold. Whole groups are dealt out in turn, the largest first."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.argsort(-sizes, kind="stable").argsort()[group] % FOLDS


def flagged_at_each_share(seen: Samples, unseen: Samples, seed: int) -> NDArray[np.bool_]:
    """[unseen rows, shares]: whether the network or the second model flags it."""
    is_held_back = (seen.labels == NORMAL) & (np.arange(len(seen)) % HOLD_BACK_EVERY == 0)
    scenario = make_scenario(split="official", seed=seed)
    bundle = simulate(scenario, seen[~is_held_back], seen[is_held_back]).bundle
    novelty = Novelty(bundle.parts[PART], bundle.schema)
    thresholds = np.quantile(novelty.surprise(seen.features[is_held_back]), 1 - SHARES)
    by_network = Classifier(bundle).probabilities(unseen.features).argmax(axis=1) != NORMAL
    return by_network[:, None] | (novelty.surprise(unseen.features)[:, None] > thresholds)


def found_and_false_alarms(rows: Samples, names: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At each share: the mean recall of the kinds of attack, and how many of the normal rows are flagged."""
    is_normal, folds = rows.labels == NORMAL, np.zeros(len(rows), np.int64)
    folds[is_normal] = folds_of(clusters_of(rows[is_normal], seed))
    folds[~is_normal] = folds_of(names[~is_normal])
    flagged = np.zeros((len(rows), len(SHARES)), bool)
    for fold in range(FOLDS):
        is_unseen = folds == fold
        flagged[is_unseen] = flagged_at_each_share(rows[~is_unseen], rows[is_unseen], seed * FOLDS + fold)

    kinds, counts = np.unique(names[~is_normal], return_counts=True)
    found = np.mean([flagged[names == kind].mean(axis=0) for kind in kinds[counts >= FEWEST_ROWS]], axis=0)
    return found, flagged[is_normal].mean(axis=0)


def main(training_file: Path) -> None:
    rows, names = nsl_kdd.read(training_file), nsl_kdd.attack_names(training_file)
    trials = [found_and_false_alarms(rows, names, seed) for seed in range(CLUSTERINGS)]
    found, false_alarms = np.mean(trials, axis=0)
    print("share  unseen kinds found  unseen normal rows flagged")
    for line in zip(SHARES, found, false_alarms, strict=True):
        print("{:5.2%}  {:18.1%}  {:26.1%}".format(*line))
    nearer_aim = np.maximum((1 - found) / MOST_MISSED, false_alarms / MOST_FLAGGED)
    print(f"chosen: {SHARES[nearer_aim.argmin()]:.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data/nsl-kdd/KDDTrain+.txt.gz"))
