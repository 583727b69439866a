"""Linear discriminant analysis from noisy class means and a noisy shared second moment."""

import numpy as np

from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.base import Bound
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.view import View
from mammofed.server import budget
from mammofed.server.federation import Federation
from mammofed.server.methods.private.basis import public_basis

_WIDTH = 16


def lda(fed: Federation, view: View) -> Linear:
    basis = public_basis(fed, view, _WIDTH, whitening=0.7)
    first, second = (Bound(clip=1.5, share=basis.share * part) for part in (0.7, 0.3))
    classes, shared = fed.sum_all(
        [
            Moments(view=basis.view, second="none", count_weight=0.4, bound=first),
            Moments(
                view=basis.view, second="products", by_class=False, count_weight=0.4, bound=second
            ),
        ]
    )
    count = np.maximum(classes.count, budget.noise(fed, first) / 0.4)
    means, prior = classes.first / count[:, None], count / count.sum()
    rows = max(shared.count[0], count.sum() / 2)
    within = shared.second[0] / rows - (means.T * prior) @ means
    # Directions that vary less than the noise does cannot be told apart, so none is trusted more.
    floor = 2 * basis.width**0.5 * budget.noise(fed, second) / rows
    variances, directions = np.linalg.eigh(within)
    weight = directions / np.maximum(variances, floor) @ directions.T @ means.T
    bias = np.log(prior) - (means.T * weight).sum(axis=0) / 2
    return Linear(steps=basis.view.steps, weight=weight, bias=bias)
