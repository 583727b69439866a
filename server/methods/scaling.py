"""Standardising features over all sites."""

import numpy as np

from mammofed.common.predictors.steps import Scale
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.view import View
from mammofed.server.federation import Federation

_FLOOR = 1e-4  # about the least deviation that fixed-point sums of squares resolve


def standardised(fed: Federation, view: View) -> View:
    """The view with zero mean and unit variance. A second pass removes the first's rounding."""
    mean, scale, current = np.zeros(1), np.ones(1), view
    for _ in range(2):
        sums = fed.sum(Moments(view=current, by_class=False))
        deviation = np.sqrt(sums.scatter[0] / sums.count[0])
        mean, scale = mean + scale * sums.mean[0], scale * np.maximum(deviation, _FLOOR)
        current = view.then(Scale(mean=mean, scale=scale))
    constant = scale < 10 * _FLOOR**2
    return view.then(Scale(mean=mean, scale=np.where(constant, 1, scale)))
