"""The classical classifiers under differential privacy."""

import pytest

from mammofed.common.errors import UserError
from mammofed.common.settings import load_settings
from mammofed.server.simulation.simulate import simulate


@pytest.mark.parametrize("task", ["malignancy", "density"])
@pytest.mark.parametrize("model", ["zero-r", "gaussian-nb", "linear-svm", "random-split-forest"])
def test_it_runs_within_its_budget_and_learns(model, task, regions):
    settings = load_settings(
        model=model,
        task=task,
        privacy={"epsilon": 50, "audit": False},
        features={"extract": ["glcm"]},
        images={"region_size": 32, "whole_size": [64, 32]},
    )
    auc = simulate([regions], settings).outcome.evaluation.figures["auc"]
    # The noise follows no seed, so the limits leave it room.
    assert auc == 0.5 if model == "zero-r" else auc > (0.7 if task == "malignancy" else 0.5)


@pytest.mark.parametrize(
    "classical", [{"select": "forward"}, {"folds": 5}, {"missing": "em"}, {"classifier": "knn"}]
)
def test_a_setting_that_cannot_be_private_is_refused_before_any_round(classical):
    with pytest.raises(UserError, match=next(iter(classical))):
        load_settings(model="logistic", classical=classical, privacy={"epsilon": 3})
