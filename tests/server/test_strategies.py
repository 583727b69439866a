"""The coordinator's arithmetic, against the papers' formulas and other libraries."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from mammofed.common import metrics
from mammofed.common.errors import UserError
from mammofed.common.predictors.network import Network
from mammofed.common.queries.training import clip
from mammofed.common.settings import load_settings
from mammofed.server.methods.fedavg.calibration import platt
from mammofed.server.methods.fedavg.strategies import server_step, trimmed_mean

CHANGES = np.random.default_rng(0).normal(scale=1e-3, size=(5, 8)).astype(np.float32)
STATISTICS = np.arange(8) >= 6


def steps(strategy):
    training = {"strategy": strategy, "momentum": 0.5, "learning_rate": 1e-3, "server_rate": 2}
    settings, moments, taken = load_settings(model="resnet18", training=training), (), []
    for change in CHANGES:
        step, moments = server_step(settings, change, STATISTICS, moments)
        taken.append(step)
    return np.array(taken)


@pytest.mark.parametrize("strategy", ["fedavg", "fedavgm", "fedadam", "fedyogi"])
def test_steps_follow_the_papers_and_leave_batch_norm_statistics_alone(strategy):
    taken, first, second = steps(strategy), 0, 1e-8
    assert np.array_equal(taken[:, STATISTICS], CHANGES[:, STATISTICS])
    for step, change in zip(taken[:, :6], CHANGES[:, :6], strict=True):
        first = 0.5 * first + change
        if strategy == "fedadam":
            second = 0.99 * second + 0.01 * change**2
        else:
            second = second - 0.01 * change**2 * np.sign(second - change**2)
        adaptive = 1e-3 * 0.5 * first / (np.sqrt(second) + 1e-4)
        expected = {"fedavg": change, "fedavgm": first}.get(strategy, adaptive)
        assert step == pytest.approx(2 * expected, rel=1e-3)


def test_median_and_trimmed_mean_ignore_a_wild_site():
    changes = [*CHANGES[:4], np.full(8, 1e3, np.float32)]
    assert trimmed_mean(changes, 2) == pytest.approx(np.median(changes, axis=0))
    assert trimmed_mean(changes, 1) == pytest.approx(stats.trim_mean(changes, 0.2), rel=1e-4)


def test_clipping_keeps_the_direction_and_the_statistics():
    weights = {"w": np.zeros(4, np.float32), "bn.running_mean": np.zeros(1, np.float32)}
    network, change = (
        Network(architecture="x", classes=2, weights=weights),
        np.array([6, 8, 0, 0, 99.0]),
    )
    clip(change, network, 10)
    assert change.tolist() == [6, 8, 0, 0, 99]
    clip(change, network, 0.5)
    assert change == pytest.approx([0.6, 0.8, 0, 0, 99])


def test_calibration_matches_logistic_regression():
    random = np.random.default_rng(0)
    odds = random.normal(scale=4, size=5000)
    y = (random.random(5000) < metrics.probability(0.4 * odds - 1)).astype(int)
    reference = LogisticRegression(C=1e6).fit(odds[:, None], y)
    found = platt(metrics.tally(np.stack([0 * odds, odds], axis=1), y)[0])
    assert found == pytest.approx((reference.coef_.item(), reference.intercept_.item()), abs=0.02)


def test_validation_patients_of_one_class_leave_the_scores_as_they_are():
    bins, _ = metrics.tally(np.array([[0, 3.0], [0, 1]]), np.zeros(2, int))
    assert platt(bins) == pytest.approx((1, 0), abs=1e-4)


@pytest.mark.parametrize(
    "training", [{"strategy": "fedbn"}, {"local_epochs": 1}, {"networks": 2}, {"partner": "lda"}]
)
def test_what_privacy_does_not_cover_is_refused_in_the_settings(training):
    load_settings(model="resnet18", training=training)
    with pytest.raises(UserError, match="outside the privacy budget"):
        load_settings(model="resnet18", training=training, privacy={"epsilon": 3})


def test_a_median_needs_unmasked_updates():
    with pytest.raises(UserError, match="masking = false"):
        load_settings(model="resnet18", training={"aggregate": "median"})


def test_any_timm_name_is_a_model():
    settings = load_settings(model="convnext_atto")
    assert (settings.model, settings.backbone.name) == ("network", "convnext_atto")
    with pytest.raises(UserError, match="did you mean 'resnet18'"):
        load_settings(model="resnet81")
