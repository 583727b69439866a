"""Standardising features over all sites."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.steps import Elementwise, Scale
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker

_FLOOR = 1e-4  # about the least deviation that fixed-point sums of squares resolve


def standardised(fed: Asker, view: View) -> View:
    """The view with zero mean and unit variance, after a missing value has become the mean."""
    return view.then(standard_scale(fed, view)[0])


def standard_scale(fed: Asker, view: View) -> tuple[Scale, NDArray[Any]]:
    """The scale, and the share of each feature's values that are missing.

    Sums travel in fixed point, and features come in any size. So a first round finds their order
    of size, and each of two more removes the rounding of the one before.
    """
    present, roots = fed.sum_all(
        [
            Moments(view=view.then(Elementwise(function=function)), by_class=False)
            for function in ("present", "root")
        ]
    )
    rows, known = present.count[0], np.maximum(present.first[0], 1)
    size = (roots.second[0] / np.maximum(roots.first[0], 1e-12)) ** 4
    size = np.where(size > 0, size, 1)
    mean, scale = np.zeros_like(size), size
    for _ in range(2):
        sums = fed.sum(Moments(view=view.then(Scale(mean=mean, scale=scale)), by_class=False))
        shift = sums.first[0] / known
        deviation = np.sqrt(np.maximum(sums.second[0] - sums.first[0] * shift, 0) / rows)
        mean, scale = mean + scale * shift, scale * np.maximum(deviation, _FLOOR)
    constant = scale < 10 * _FLOOR**2 * size
    return Scale(mean=mean, scale=np.where(constant, size, scale)), 1 - present.first[0] / rows
