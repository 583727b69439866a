"""Classifiers that follow from the classes' counts, means and covariances."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.linear import ABSENT, Constant, Linear
from mammofed.common.predictors.steps import Elementwise, Steps
from mammofed.common.queries.evaluation import Count
from mammofed.common.queries.moments import Moments, Sums
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.explaining import explain_linear
from mammofed.server.methods.survey import FLAT, log_prior, narrowed, products, survey

# Added to each class's variance, as a share of the feature's own: one that is constant in a class
# would otherwise decide alone.
SMOOTHING = 1e-3


@dataclass(frozen=True)
class Gaussians:
    """Classes that share one covariance."""

    count: NDArray[Any]
    first: NDArray[Any]
    products: NDArray[Any]

    @classmethod
    def of(cls, by_class: Sums, pooled: Sums) -> Self:
        return cls(by_class.count, by_class.first, pooled.second[0])

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*map(astuple, parts), strict=True)
        return cls(*(np.sum(values, axis=0) for values in fields))

    def discriminant(
        self, columns: Sequence[int] | None = None, shrinkage: float = 0
    ) -> NDArray[Any]:
        """LDA's weights on those columns, with zeros on the rest, and last its bias."""
        width, rows = len(self.products), self.count.sum()
        kept = np.arange(width) if columns is None else np.array(columns)
        first = self.first[:, kept]
        mean = first / np.maximum(self.count, 1e-12)[:, None]
        values, vectors = np.linalg.eigh(
            (self.products[np.ix_(kept, kept)] - first.T @ mean) / rows
        )
        values = (1 - shrinkage) * values + shrinkage * values.mean()
        # The floor makes a singular covariance harmless: along a redundant direction the means
        # do not differ, and a feature that is constant in each class still counts.
        weight = vectors / np.maximum(values, 10 * FLAT) @ (vectors.T @ mean.T)
        parameters = np.zeros((width + 1, len(mean)))
        parameters[kept] = weight
        parameters[-1] = log_prior(self.count / rows) - (mean.T * weight).sum(axis=0) / 2
        return parameters


def linear(steps: Steps, parameters: NDArray[Any], present: NDArray[Any]) -> Linear:
    """From weights with a last row of biases. A class without patients is ruled out."""
    if not present.all():
        parameters = parameters - parameters[:, present].mean(axis=1, keepdims=True)
        parameters[:, ~present] = 0
        parameters[-1, ~present] = ABSENT
    return Linear(steps=steps, weight=parameters[:-1], bias=parameters[-1])


def zero_r(fed: Asker, view: View) -> Constant:
    rows = fed.sum(Count(view=view.bare)).rows_by_class
    return Constant(bias=log_prior(rows / rows.sum()))


def gaussian_nb(fed: Asker, view: View) -> Linear:
    found = survey(fed, view)
    variance = found.class_variance + SMOOTHING * found.variance
    mean = np.where(found.varying, found.sums.mean, 0)
    return naive_bayes(view, found.prior, mean, np.where(found.varying, variance, 1))


def naive_bayes(
    view: View, prior: NDArray[Any], mean: NDArray[Any], variance: NDArray[Any]
) -> Linear:
    """The log of a Gaussian is linear in a feature and its square."""
    variance = np.where(prior[:, None] > 0, variance, 1)
    bias = log_prior(prior) - (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
    parameters = np.vstack([(mean / variance).T, -0.5 / variance.T, bias])
    return linear(view.then(Elementwise(function="with squares")).steps, parameters, prior > 0)


def lda(fed: Asker, view: View) -> Linear:
    view, found = narrowed(fed, view)
    classes = Gaussians.of(found.sums, fed.sum(products(view)))
    parameters = classes.discriminant(shrinkage=fed.settings.classical.shrinkage)
    if len(found.prior) == 2:
        distance = np.diff(found.sums.mean, axis=0) @ np.diff(parameters[:-1], axis=1)
        fed.trace.notes.append(
            f"The squared Mahalanobis distance between the classes is {distance.item():.3g}."
        )
    return explain_linear(fed, view, linear(view.steps, parameters, found.present))


def hotelling(fed: Asker, view: View) -> Linear:
    """As LDA, with the plain mean of the classes' covariances and no prior."""
    view, found = narrowed(fed, view)
    weights = found.present / np.maximum(found.prior, 1e-6)
    balanced = view.model_copy(update={"classes": tuple(weights.tolist())})
    classes = Gaussians.of(*fed.sum_all([Moments(view=balanced), products(balanced)]))
    parameters = classes.discriminant(shrinkage=fed.settings.classical.shrinkage)
    return explain_linear(fed, view, linear(view.steps, parameters, found.present))


def ls_svm(fed: Asker, view: View) -> Linear:
    """With a linear kernel, Suykens's LS-SVM is ridge regression on labels of -1 and 1."""
    view, found = narrowed(fed, view)
    l2 = fed.settings.classical.l2 or found.spread
    scatter = fed.sum(products(view)).scatter[0] + l2 * np.eye(found.width)
    centred = found.sums.first - np.outer(found.sums.count, found.mean)
    weight = np.linalg.solve(scatter, 2 * centred.T)
    parameters = np.vstack([weight, 2 * found.prior - 1 - found.mean @ weight])
    return explain_linear(fed, view, linear(view.steps, parameters, found.present))
