import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mammofed.server.simulation.scores import Scores


def two_models(random, patients, views=4):
    """Equally good ones, each of which scores a patient's views nearly alike."""
    patient = np.arange(patients).repeat(views)
    y = patient % 2

    def scores():
        odds = y + random.normal(size=patients)[patient] + 0.1 * random.normal(size=len(y))
        return Scores(np.stack([0 * odds, odds], axis=1), y, patient, 0.5)

    return scores(), scores()


def test_a_paired_difference_matches_a_bootstrap_of_patients():
    random = np.random.default_rng(0)
    a, b = two_models(random, 200)

    def difference(rows):
        return roc_auc_score(a.y[rows], a.logits[rows, 1]) - roc_auc_score(
            a.y[rows], b.logits[rows, 1]
        )

    resampled = [
        difference((4 * random.integers(200, size=200)[:, None] + np.arange(4)).ravel())
        for _ in range(150)
    ]
    found = a.less(b)
    assert found["difference"] == pytest.approx(difference(np.arange(800)), abs=1e-3)
    assert np.ptp(found["difference_ci"]) == pytest.approx(2 * 1.96 * np.std(resampled), rel=0.15)


def test_equal_models_are_rarely_told_apart_at_a_small_site():
    random = np.random.default_rng(1)
    intervals = [Scores.less(*two_models(random, 20))["difference_ci"] for _ in range(300)]
    assert np.mean([low > 0 or high < 0 for low, high in intervals]) < 0.07


def test_a_handful_of_patients_gives_no_figure():
    a, b = two_models(np.random.default_rng(2), 8)
    assert a.figures().keys() == a.less(b).keys() == {"withheld"}
