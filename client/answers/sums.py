"""Sums of features and of their products."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.common.errors import Code, Refused
from mammofed.common.predictors.steps import MAX_PRODUCT_FEATURES
from mammofed.common.queries.moments import WIDTHS, Expectation, Moments, Room


def room(query: Room, rows: Rows) -> NDArray[Any]:
    return (np.array(WIDTHS) <= _widest(rows)).astype(float)


def moments(query: Moments, rows: Rows) -> NDArray[Any]:
    x, weights = rows.features(query.view.steps), rows.weights
    weights = weights * rows.share if query.per_patient else weights
    groups = [rows.y == c for c in range(rows.classes)] if query.by_class else [slice(None)]
    if query.second == "products":
        _admit_products(x.shape[1], len(groups), rows)
    parts = []
    for group in groups:
        own, weight = x[group], weights[group]
        parts += [np.array([weight.sum() * query.count_weight]), weight @ own]
        if query.second == "squares":
            parts.append(weight @ own**2)
        elif query.second == "products":
            parts.append((own.T * weight @ own)[np.triu_indices(x.shape[1])])
    return np.concatenate(parts)


def expectation(query: Expectation, rows: Rows) -> NDArray[Any]:
    x, weights = rows.features(query.view.steps), rows.weights
    _admit_products(x.shape[1], 1, rows)
    z = query.model.apply(x)
    products = z.T * weights @ z
    for group, columns, covariance in query.model.gaps(x):
        products[np.ix_(columns, columns)] += weights[group].sum() * covariance
    return np.concatenate([[weights.sum()], weights @ z, products[np.triu_indices(len(products))]])


def _widest(rows: Rows, matrices: int = 1) -> int:
    """A site knows only its own patients. If each site keeps to this, all together have more."""
    dataset = rows.dataset
    # Under differential privacy noise hides the span, and no refusal may depend on the patients.
    if dataset.settings.private:
        return MAX_PRODUCT_FEATURES
    patients = len(dataset.patients) * len(dataset.study.roster)
    return int(np.clip((patients - 1) // matrices, 1, MAX_PRODUCT_FEATURES))


def _admit_products(width: int, matrices: int, rows: Rows) -> None:
    if width > _widest(rows, matrices):
        raise Refused(Code.POLICY, f"products of {width} features are too many for this cohort")
