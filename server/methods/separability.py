"""How far each feature sets the classes apart. Measures between two classes add over the pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.server.methods.survey import FLAT, Survey


def pearson(found: Survey) -> NDArray[Any]:
    """The size of the correlation with the class's number, which for density is its grade."""
    grade = np.arange(len(found.prior))
    centred = grade - found.prior @ grade
    spread = np.maximum(found.variance, FLAT) * (found.prior @ centred**2)
    return np.abs(found.prior * centred @ found.sums.mean) / np.sqrt(spread)


def mahalanobis(found: Survey) -> NDArray[Any]:
    """The squared distance between the means, in units of the pooled variance."""
    return _gaps(found).sum(axis=0) / np.maximum(found.within, FLAT)


def scatter(found: Survey) -> NDArray[Any]:
    """J: the scatter of the classes' means over the scatter within the classes."""
    between = ((found.sums.mean[found.present] - found.mean) ** 2).sum(axis=0)
    return between / np.maximum(found.within * found.rows, FLAT)


def divergence(found: Survey) -> NDArray[Any]:
    """The symmetric Kullback-Leibler divergence between the classes' Gaussians."""
    a, b = _pairs(found, np.maximum(found.class_variance, FLAT))
    return (a / b + b / a - 2 + _gaps(found) * (1 / a + 1 / b)).sum(axis=0) / 2


def direct(found: Survey) -> NDArray[Any]:
    """The mean squared distance between rows of two classes, less that within a class.

    With squared distances the variances cancel, and no pair of rows is needed.
    """
    return _gaps(found).sum(axis=0) / np.maximum(found.variance, FLAT)


MEASURES: dict[str, Callable[[Survey], NDArray[Any]]] = {
    "F": lambda found: found.f,
    "Pearson": pearson,
    "Mahalanobis": mahalanobis,
    "Scatter J": scatter,
    "KL divergence": divergence,
}


def _pairs(found: Survey, by_class: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    first, second = np.triu_indices(found.present.sum(), 1)
    return by_class[found.present][first], by_class[found.present][second]


def _gaps(found: Survey) -> NDArray[Any]:
    return np.subtract(*_pairs(found, found.sums.mean)) ** 2
