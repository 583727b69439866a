"""ZeroR and Gaussian naive Bayes from noisy sums."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.linear import Constant, Linear
from mammofed.common.queries.base import Bound
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.view import View
from mammofed.server import budget
from mammofed.server.federation import Federation
from mammofed.server.methods.classifiers.gaussian import naive_bayes
from mammofed.server.methods.private.basis import public_basis

_WIDTH, _WHITENING, _COUNT_WEIGHT = 32, 0.5, 0.3


@dataclass(frozen=True)
class Classes:
    prior: NDArray[Any]
    mean: NDArray[Any]  # by class and feature, as is the variance
    variance: NDArray[Any]


def zero_r(fed: Federation, view: View) -> Constant:
    rows = np.maximum(budget.counts(fed, view.split).rows_by_class, 1)
    return Constant(bias=np.log(rows / rows.sum()))


def gaussian_nb(fed: Federation, view: View) -> Linear:
    basis = public_basis(fed, view, _WIDTH, _WHITENING)
    found = noisy_classes(fed, basis.view, basis.share)
    return naive_bayes(basis.view, found.prior, found.mean, found.variance)


def noisy_classes(fed: Federation, view: View, share: float) -> Classes:
    """For rows of norm one at most. A class's variance counts as far as it outweighs the noise."""
    bound = Bound(clip=1.5, share=share)
    sums = fed.sum(Moments(view=view, count_weight=_COUNT_WEIGHT, bound=bound))
    noise = budget.noise(fed, bound)
    count = np.maximum(sums.count, noise / _COUNT_WEIGHT)[:, None]
    prior, mean = count[:, 0] / count.sum(), sums.first / count
    own, error = sums.second / count - mean**2, noise / count
    pooled = prior @ own
    pooled = np.maximum(pooled, max(2 * noise / count.sum(), pooled.mean() / 2))
    # Classes seldom differ in variance by more than a fifth.
    trust = 1 / (1 + (error / (pooled / 5)) ** 2)
    return Classes(prior, mean, np.maximum(pooled + trust * (own - pooled), pooled / 4))
