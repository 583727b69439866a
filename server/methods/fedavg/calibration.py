"""Platt scaling from binned validation scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from mammofed.common import metrics
from mammofed.common.predictors.blend import Blend
from mammofed.common.queries.evaluation import Score
from mammofed.common.queries.view import VALIDATION
from mammofed.server.federation import Federation

_DOUBT = 0.5  # the prior deviation of the shift and of the log of the slope


def calibrated(fed: Federation, model: Blend) -> Blend:
    slope, shift = platt(fed.sum(Score(view=VALIDATION, model=model)).bins)
    bias = slope * model.bias + shift * (np.arange(len(model.bias)) == 1)
    return model.model_copy(update={"weights": slope * model.weights, "bias": bias})


def platt(bins: NDArray[Any]) -> tuple[float, float]:
    """The slope and shift of the log odds with the least log loss. Density gets no shift.

    The slope is positive, so the ranking stays, and a handful of patients move neither far.
    """
    centres, shifted = metrics.edges(2 * bins.shape[2])[1::2], len(bins) == 1
    bins = bins[metrics.defined(bins)].sum(axis=0)

    def loss(point: NDArray[Any]) -> float:
        odds = np.exp(point[0]) * centres + point[1] * shifted
        misfit = (bins * np.logaddexp(0, np.stack([odds, -odds]))).sum()
        return float(misfit + point @ point / (2 * _DOUBT**2))

    log_slope, shift = minimize(loss, np.zeros(2), bounds=[(-4, 4), (-20, 20)]).x
    return float(np.exp(log_slope)), float(shift * shifted)
