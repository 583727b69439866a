import numpy as np
import pytest
from sklearn import metrics as reference

from mammofed.common import metrics


def two_class(odds):
    return np.stack([np.zeros_like(odds), odds], axis=1)


def test_bins_add_up_where_aucs_do_not():
    y = np.array([0, 0, 1, 1])
    sites = [np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.6, 0.7, 0.8, 0.9])]
    bins = [metrics.tally(two_class(np.log(p / (1 - p))), y)[0] for p in sites]
    assert [metrics.auc(own) for own in bins] == [1, 1]
    assert metrics.auc(sum(bins)) == 0.75


@pytest.mark.parametrize(("spread", "shift"), [(0.1, 0), (1, -4), (10, 0)])
def test_figures_agree_with_scikit_learn(spread, shift):
    random = np.random.default_rng(0)
    y = random.integers(2, size=500)
    odds = (y + random.normal(size=500)) * spread + shift
    bins, confusion = metrics.tally(two_class(odds), y)
    cut = metrics.operating_point(bins)
    found, called = metrics.figures(bins, confusion, cut), odds >= cut
    assert found["auc"] == pytest.approx(reference.roc_auc_score(y, odds), abs=1e-3)
    assert found["ap"] == pytest.approx(reference.average_precision_score(y, odds), abs=5e-3)
    assert found["sensitivity"] == pytest.approx(reference.recall_score(y, called))
    assert found["specificity"] == pytest.approx(reference.recall_score(y, called, pos_label=0))
    assert found["f1"] == pytest.approx(reference.f1_score(y, called))
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(y, called))


def test_four_classes_average_each_against_the_rest():
    random = np.random.default_rng(0)
    y = random.integers(4, size=400)
    logits = np.eye(4)[y] + random.normal(size=(400, 4))
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    found = metrics.figures(*metrics.tally(logits, y), None)
    expected = reference.roc_auc_score(y, chances, multi_class="ovr")
    assert found["auc"] == pytest.approx(expected, abs=1e-3)
    assert found["f1"] == pytest.approx(reference.f1_score(y, logits.argmax(1), average="macro"))


def test_the_interval_covers_the_true_auc_when_a_patients_images_are_alike():
    random, covered = np.random.default_rng(0), 0
    patient, truth = np.arange(100).repeat(4), 0.7602  # Phi(1 / sqrt(2))
    for _ in range(400):
        y = random.integers(2, size=100)[patient]
        logits = two_class(
            y + 0.96 * random.normal(size=100)[patient] + 0.28 * random.normal(size=400)
        )
        bins, _ = metrics.tally(logits, y)
        values = metrics.influence(bins).ravel()[metrics.cells(logits, y)].sum(axis=1)
        variance = metrics.squares_by_patient(values, patient)
        low, high = metrics.interval(metrics.auc(bins), variance, 50)
        covered += low < truth < high
    assert 0.92 < covered / 400 < 0.98


def test_a_perfect_ranking_of_few_patients_keeps_a_wide_interval():
    low, high = metrics.interval(1.0, 0.0, 5)
    assert low < 0.7 and high == 1


def test_linear_kappa_matches_scikit_learn():
    random = np.random.default_rng(0)
    y = random.integers(4, size=200)
    said = (y + random.integers(-2, 2, 200)).clip(0, 3)
    expected = reference.cohen_kappa_score(y, said, weights="linear")
    assert metrics.linear_kappa(reference.confusion_matrix(y, said)) == pytest.approx(expected)


def test_the_eleven_point_average_precision_of_a_worked_case():
    tally = metrics.tally(np.array([[0, 3.0], [0, 2], [0, 1]]), np.array([1, 0, 1]))
    assert metrics.figures(*tally, 0)["ap_11"] == pytest.approx((6 + 5 * 2 / 3) / 11)
