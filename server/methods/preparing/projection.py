"""Projections onto fewer dimensions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.steps import Layer, Project, RandomFeatures
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.classifiers.perceptron import fit_network
from mammofed.server.methods.survey import covariance, narrowed, products, survey

_FACTOR_STEPS = 500


def pca(fed: Asker, view: View) -> View:
    view, found = narrowed(fed, view)
    values, vectors = _leading(covariance(fed, view), fed.settings.classical.components)
    share = values.sum() / found.spread
    fed.trace.notes.append(f"{len(values)} principal components hold {share:.0%} of the variance.")
    return view.then(Project(matrix=vectors))


def factor_analysis(fed: Asker, view: View) -> View:
    """Maximum likelihood (Barber 2012, algorithm 21.1). A row becomes its expected factors."""
    view, found = narrowed(fed, view)
    total, noise = covariance(fed, view), np.ones(found.width)
    for _ in range(_FACTOR_STEPS):
        root = np.sqrt(noise)
        values, vectors = _leading(total / np.outer(root, root), fed.settings.classical.components)
        loadings = root[:, None] * vectors * np.sqrt(np.maximum(values - 1, 0))
        # The floor keeps a feature that the factors explain fully from taking them over.
        before, noise = noise, np.maximum(total.diagonal() - (loadings**2).sum(axis=1), 1e-4)
        if np.abs(noise - before).max() < 1e-6:
            break
    weighted = loadings / noise[:, None]
    posterior = np.linalg.inv(np.eye(len(values)) + loadings.T @ weighted)
    return view.then(Project(matrix=weighted @ posterior))


def gradient(fed: Asker, view: View) -> View:
    """The directions in which a fitted network's logits change most, over the training rows.

    With hidden slopes a, a logit's gradient is W (a * v), so the products of the slopes give
    the mean outer product of the gradients at any width.
    """
    found = survey(fed, view)
    hidden, output = fit_network(fed, view, min(fed.settings.classical.hidden, found.product_width))
    slopes = Layer(weight=hidden[:-1], bias=hidden[-1], activation="tanh slope")
    sums = fed.sum(products(view.then(slopes)))
    values, vectors = np.linalg.eigh(sums.second[0] / found.rows * (output[:-1] @ output[:-1].T))
    left, sizes, _ = np.linalg.svd(hidden[:-1] @ vectors * np.sqrt(values.clip(0)), False)
    kept = max(min(fed.settings.classical.components, (sizes > 1e-2 * sizes[0]).sum()), 1)
    return view.then(Project(matrix=_upright(left[:, :kept])))


def random(fed: Asker, view: View) -> View:
    """Public random directions, for any number of features."""
    settings, spread = fed.settings, survey(fed, view).spread
    width, seed = settings.classical.components, settings.seed % 2**32
    return view.then(RandomFeatures(kernel="linear", width=width, gamma=0.5 / spread, seed=seed))


def _leading(matrix: NDArray[Any], most: int) -> tuple[NDArray[Any], NDArray[Any]]:
    values, vectors = np.linalg.eigh(matrix)
    kept = max(min(most, (values > 1e-6).sum()), 1)
    return values[::-1][:kept], _upright(vectors[:, ::-1][:, :kept])


def _upright(vectors: NDArray[Any]) -> NDArray[Any]:
    """An eigenvector's sign is arbitrary: fix it, so that rounding cannot flip it."""
    largest = np.abs(vectors).round(6).argmax(axis=0)
    return vectors * np.sign(vectors[largest, np.arange(vectors.shape[1])])
