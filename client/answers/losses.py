"""Losses of models on features, and their gradients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.common.predictors.linear import per_class
from mammofed.common.queries.gradient import Backprop, Gradient, Loss, Losses


def gradient(query: Gradient, rows: Rows) -> NDArray[Any]:
    x = rows.features(query.view.steps)
    loss, residual = _loss(query.loss, _outputs(x, query.parameters), rows)
    return np.concatenate([[0.0 if query.bound else loss], _slope(x, residual)])


def backprop(query: Backprop, rows: Rows) -> NDArray[Any]:
    x = rows.features(query.view.steps)
    hidden = query.layer.apply(x)
    loss, residual = _loss("logistic", _outputs(hidden, query.parameters), rows)
    inner = residual @ query.parameters[:-1].T * (1 - hidden**2)
    return np.concatenate([[loss], _slope(x, inner), _slope(hidden, residual)])


def losses(query: Losses, rows: Rows) -> NDArray[Any]:
    x = rows.features(query.view.steps)
    return np.array([_loss(query.loss, _outputs(x, p), rows)[0] for p in query.parameters])


def _outputs(x: NDArray[Any], parameters: NDArray[Any]) -> NDArray[Any]:
    return x @ parameters[:-1] + parameters[-1]


def _slope(x: NDArray[Any], residual: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([(x.T @ residual).ravel(), residual.sum(axis=0)])


def _loss(loss: Loss, z: NDArray[Any], rows: Rows) -> tuple[float, NDArray[Any]]:
    """The weighted sum, and its derivative by each output."""
    truth, weights, columns = np.eye(rows.classes)[rows.y], rows.weights[:, None], z.shape[1]
    if loss == "hinge":
        sign = 2 * truth[:, -columns:] - 1
        shortfall = np.maximum(1 - sign * z, 0)
        return (weights * shortfall**2).sum(), -2 * weights * sign * shortfall
    logits = per_class(z)
    log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return -(weights * log_p * truth).sum(), weights * (np.exp(log_p) - truth)[:, -columns:]
