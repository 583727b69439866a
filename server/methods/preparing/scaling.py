"""Standardising features over all sites."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.steps import Elementwise, Scale
from mammofed.common.queries.moments import Moments, Sums
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.folds import search_folds
from mammofed.server.methods.survey import MIN_PATIENTS, study_folds

_FLOOR = 1e-4  # about the least deviation that fixed-point sums of squares resolve
_MUTE = 1e200  # a scale that turns every value to zero


def standardised(fed: Asker, view: View) -> View:
    """The view with zero mean and unit variance, after a missing value has become the mean."""
    return view.then(standard_scale(fed, view)[0])


def standard_scale(fed: Asker, view: View) -> tuple[Scale, NDArray[Any]]:
    """The scale, and the share of each feature's values that are missing.

    Sums travel in fixed point, and features come in any size. So one round finds their order
    of size, and each of two more removes the rounding of the one before.
    """
    present = Elementwise(function="present")
    cells = [
        own.then(present) for own in (study_folds(fed, view) or [view]) + search_folds(fed, view)
    ]
    everyone, *by_patient = fed.sum_all(
        [
            Moments(view=view.then(present), second="none", by_class=False),
            *(Moments(view=own, second="none", per_patient=True) for own in cells),
        ]
    )
    rows, known = everyone.count[0], np.maximum(everyone.first[0], 1)
    rare = _rare(by_patient)
    if rare.any():
        fed.trace.notes.append(
            f"{rare.sum()} features were left out: in some class under {MIN_PATIENTS} patients"
            " have a value, which a sum would give away."
        )
    muted = view.then(Scale(mean=np.zeros(len(rare)), scale=np.where(rare, _MUTE, 1)))
    roots = fed.sum(Moments(view=muted.then(Elementwise(function="root")), by_class=False))
    size = (roots.second[0] / np.maximum(roots.first[0], 1e-12)) ** 4
    size = np.where(rare, _MUTE, np.where(size > 0, size, 1))
    mean, scale = np.zeros_like(size), size
    for _ in range(2):
        sums = fed.sum(Moments(view=view.then(Scale(mean=mean, scale=scale)), by_class=False))
        shift = sums.first[0] / known
        deviation = np.sqrt(np.maximum(sums.second[0] - sums.first[0] * shift, 0) / rows)
        mean, scale = mean + scale * shift, scale * np.maximum(deviation, _FLOOR)
    constant = scale < 10 * _FLOOR**2 * size
    return Scale(mean=mean, scale=np.where(constant, size, scale)), 1 - everyone.first[0] / rows


def _rare(cells: list[Sums]) -> NDArray[Any]:
    """The features that only one or two of a class's patients may have."""
    have = np.vstack([own.first for own in cells])
    lack = np.concatenate([own.count for own in cells])[:, None] - have
    return ((have > 0) & (have < MIN_PATIENTS - 1 + 1e-4) & (lack > 1e-4)).any(axis=0)
