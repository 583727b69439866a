"""Linear discriminant analysis."""

import numpy as np

from mammofed.common.errors import UserError
from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.moments import MAX_PRODUCT_FEATURES, Moments
from mammofed.common.queries.view import View
from mammofed.server.federation import Federation
from mammofed.server.methods.scaling import standardised


def lda(fed: Federation, view: View) -> Linear:
    view = standardised(fed, view)
    if view.steps[-1].mean.size > MAX_PRODUCT_FEATURES:
        raise UserError(f"lda takes at most {MAX_PRODUCT_FEATURES} features: extract fewer.")
    sums = fed.sum(Moments(view=view, second="products"))
    within = sums.scatter.sum(axis=0) / sums.count.sum()
    weight = np.linalg.pinv(within, rtol=1e-8, hermitian=True) @ sums.mean.T
    prior = np.maximum(sums.count / sums.count.sum(), 1e-12)
    bias = np.log(prior) - (sums.mean.T * weight).sum(axis=0) / 2
    return Linear(steps=view.steps, weight=weight, bias=bias)
