"""Counts of rows in bins and in the leaves of trees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.common.errors import Code, Refused
from mammofed.common.queries.counts import MIN_LEAF_PATIENTS, Histogram, Leaves


def histogram(query: Histogram, rows: Rows) -> NDArray[Any]:
    bins, weights, y = _binned(query, rows), rows.weights, rows.y
    if bins.max(initial=0) >= query.bins:
        raise Refused(Code.MALFORMED, "the features have more bins than the histogram")
    if query.boost:
        weights = weights * np.exp(query.shift - query.boost.logits(rows)[np.arange(len(y)), y])
    share, place = rows.share, np.full(len(query.branches.column), -1)
    place[query.nodes] = np.arange(len(query.nodes))
    width, channels = query.columns.shape[1], rows.classes + 1
    total = np.zeros(query.columns.size * query.bins * channels)
    for tree, node in enumerate(place[query.branches.leaves(bins)].T):
        times = rows.resampled(tree) if query.bagged else np.ones(len(y))
        row = np.flatnonzero((node >= 0) & (times > 0))[:, None]
        column = node[row] * width + np.arange(width)
        cell = (column * query.bins + bins[row, query.columns.ravel()[column]]) * channels
        # np.add.at is quick only with flat indices.
        np.add.at(total, (cell + y[row]).ravel(), np.repeat((weights * times)[row], width))
        np.add.at(total, (cell + rows.classes).ravel(), np.repeat(share[row], width))
    return total


def leaves(query: Leaves, rows: Rows) -> NDArray[Any]:
    trees, inner = query.column.shape
    node, nodes = query.branches.leaves(_binned(query, rows)), trees * (2 * inner + 1)
    cells = (node * rows.classes + rows.y[:, None]).ravel()
    counts = np.bincount(cells, np.repeat(rows.weights, trees), nodes * rows.classes)
    counts = counts.reshape(nodes, rows.classes).astype(float)
    if not rows.dataset.settings.private:
        visits = np.unique(rows.patient[:, None] * nodes + node)
        counts[np.bincount(visits % nodes, minlength=nodes) < MIN_LEAF_PATIENTS] = 0
    return counts.reshape(trees, -1, rows.classes)[:, inner:].ravel()


def _binned(query: Histogram | Leaves, rows: Rows) -> NDArray[Any]:
    bins = rows.features(query.view.steps)
    if bins.dtype.kind != "i":
        raise Refused(Code.MALFORMED, "the view's steps do not end in bins")
    return bins
