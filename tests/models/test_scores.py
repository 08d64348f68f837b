import numpy as np
import pytest
from sklearn import metrics

from models.schema import TRAFFIC_CLASSES
from models.scores import Scores


def test_scores_match_scikit_learn():
    random = np.random.default_rng(0)
    present = [0, 1, 2, 4]
    labels = random.choice(present, 500)
    predicted = np.where(random.random(500) < 0.7, labels, random.integers(0, 4, 500))
    scores = Scores.of(TRAFFIC_CLASSES, labels, predicted)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, predicted, labels=present)
    assert list(scores.recall) == ["normal", "dos", "probe", "u2r"]
    assert list(scores.precision.values()) == pytest.approx(precision)
    assert list(scores.recall.values()) == pytest.approx(recall)
    assert scores.macro_f1 == pytest.approx(f1.mean())
    assert scores.accuracy == metrics.accuracy_score(labels, predicted)
    assert scores.confusion == metrics.confusion_matrix(labels, predicted).tolist()
    assert scores.false_positive_rate == pytest.approx(1 - recall[0])
