"""Minimum redundancy, maximum relevance (Ding and Peng 2005)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.trees import Branches
from mammofed.common.queries.counts import Histogram
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import binned, information, marginals
from mammofed.server.methods.preparing.filters import selected
from mammofed.server.methods.survey import FLAT, Survey, covariance, narrowed


def mrmr(fed: Asker, view: View) -> View:
    """Mutual information with the class, less the mean with those chosen: a round a feature."""
    table = binned(fed, view, 4)
    width, bins = table.survey.width, table.bins
    relevance = information(marginals(fed, table.view, width, bins).weight)

    def shared(column: int) -> NDArray[Any]:
        split = Branches.full(np.array([[column]]), np.array([[0]]), ways=bins)
        nodes, columns = (
            np.arange(1, bins + 1),
            np.tile(np.arange(width, dtype=np.int16), (bins, 1)),
        )
        query = Histogram(view=table.view, branches=split, nodes=nodes, columns=columns, bins=bins)
        return information(fed.sum(query).weight.sum(axis=3).swapaxes(0, 1))

    chosen = _greedy(table.survey, relevance, shared, np.subtract, fed.settings.classical.keep)
    return selected(fed, table.before, chosen, Relevance=relevance)


def mrmr_f(fed: Asker, view: View) -> View:
    view, found = narrowed(fed, view)
    chosen = f_over_correlation(fed, view, found, fed.settings.classical.keep)
    return selected(fed, view, chosen, Relevance=found.f)


def f_over_correlation(fed: Asker, view: View, found: Survey, keep: int) -> NDArray[Any]:
    """The F statistic over the mean absolute correlation with those chosen."""
    deviation = np.sqrt(np.maximum(found.variance, FLAT))
    correlation = np.abs(covariance(fed, view) / np.outer(deviation, deviation)).clip(1e-3)
    return _greedy(found, found.f, lambda column: correlation[column], np.divide, keep)


def _greedy(
    found: Survey,
    relevance: NDArray[Any],
    shared: Callable[[int], NDArray[Any]],
    weigh: np.ufunc,
    keep: int,
) -> NDArray[Any]:
    order = found.best(relevance, keep)
    chosen, redundancy = [order[0]], np.zeros(found.width)
    while len(chosen) < len(order):
        redundancy += shared(chosen[-1])
        score = weigh(relevance, redundancy / len(chosen))
        score[chosen] = -np.inf
        chosen.append(found.best(score, 1)[0])
    return np.array(chosen)
