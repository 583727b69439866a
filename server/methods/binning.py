"""Bins that all sites share, and histograms over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from mammofed.common.predictors.steps import Bin
from mammofed.common.predictors.trees import Branches
from mammofed.common.queries.counts import MAX_CELLS, Cells, Histogram
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.survey import Survey, narrowed

MAX_COLUMNS = 512  # that a method on histograms works with
# In standard deviations: 0.04 apart near the mean and reaching 50. No edge lies at zero, where
# missing values gather.
_GRID = np.sinh(np.linspace(-4.6, 4.6, 256))
_NO_SPLIT = np.zeros((1, 0), int)


@dataclass(frozen=True)
class Binned:
    before: View
    survey: Survey  # of `before`
    step: Bin

    @property
    def view(self) -> View:
        return self.before.then(self.step)

    @property
    def bins(self) -> int:
        return self.step.edges.shape[1] + 1


def marginals(fed: Asker, view: View, width: int, bins: int) -> Cells:
    """By column and bin, for a view that ends in bins."""
    root, size = Branches.full(_NO_SPLIT, _NO_SPLIT), MAX_CELLS // bins
    parts = [
        fed.sum(Histogram(view=view, branches=root, nodes=root.roots, columns=own[None], bins=bins))
        for own in np.split(np.arange(width), range(size, width, size))
    ]
    return Cells(np.vstack([p.weight[0] for p in parts]), np.vstack([p.patients[0] for p in parts]))


def quantiles(fed: Asker, view: View, found: Survey, levels: NDArray[Any]) -> NDArray[Any]:
    """By column and level, interpolated in a fine histogram."""
    scale = found.scale
    fine = view.then(scale).then(Bin(edges=_GRID[None, 1:-1]))
    counts = marginals(fed, fine, found.width, len(_GRID) - 1).weight.sum(axis=2)
    below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) / counts.sum(axis=1, keepdims=True)
    z = np.stack([np.interp(levels.clip(1e-9, 1 - 1e-9), own, _GRID) for own in below])
    return scale.mean[:, None] + scale.scale[:, None] * z


def binned(fed: Asker, view: View, default: int) -> Binned:
    """Bins with about equal numbers of rows."""
    bins = fed.settings.classical.bins or default
    view, found = narrowed(fed, view, MAX_COLUMNS)
    edges = quantiles(fed, view, found, np.arange(1, bins) / bins)
    return Binned(view, found, Bin(edges=edges))


def gaussian_bins(bins: int) -> Bin:
    """Even bins for standardised Gaussian features, which need no histogram."""
    # Off zero, where missing values gather.
    return Bin(edges=ndtri(np.arange(1, bins) / bins)[None] + 1e-3)


def entropy(counts: NDArray[Any]) -> NDArray[Any]:
    """Of the last axis in nats, times its total: so the parts of a split add up."""
    counts = np.maximum(counts, 1e-300)
    return (counts * np.log(counts.sum(axis=-1, keepdims=True) / counts)).sum(axis=-1)


def information(table: NDArray[Any]) -> NDArray[Any]:
    """The mutual information between the last two axes of counts."""
    gain = entropy(table.sum(axis=-2)) - entropy(table).sum(axis=-1)
    return gain / table.sum(axis=(-2, -1))
