"""Sums over rows of features, from which the classical models are fitted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.common.errors import Code, Refused
from mammofed.common.queries.gradient import Gradient
from mammofed.common.queries.moments import MAX_PRODUCT_FEATURES, Moments


def moments(query: Moments, rows: Rows) -> NDArray[Any]:
    x = rows.features(query.view.steps)
    if query.second == "products" and x.shape[1] > MAX_PRODUCT_FEATURES:
        raise Refused(Code.POLICY, f"products of {x.shape[1]} features were asked for")
    parts = []
    for group in [x[rows.y == c] for c in range(rows.classes)] if query.by_class else [x]:
        parts += [np.array([len(group) * query.count_weight]), group.sum(axis=0)]
        if query.second == "squares":
            parts.append((group**2).sum(axis=0))
        elif query.second == "products":
            parts.append((group.T @ group)[np.triu_indices(x.shape[1])])
    return np.concatenate(parts)


def gradient(query: Gradient, rows: Rows) -> NDArray[Any]:
    x, logits = rows.features(query.view.steps), query.model.logits(rows)
    log_p = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    truth = np.eye(rows.classes)[rows.y]
    residual = (np.exp(log_p) - truth)[:, -query.parameters.shape[1] :]
    loss = 0.0 if query.bound else -(log_p * truth).sum()
    return np.concatenate([[loss], (x.T @ residual).ravel(), residual.sum(axis=0)])
