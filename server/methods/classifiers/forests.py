"""Many trees, averaged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.trees import Trees
from mammofed.common.queries.counts import MAX_LEAF_DEPTH, MIN_LEAF_PATIENTS, Leaves
from mammofed.common.queries.view import View
from mammofed.common.settings import Settings
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import Binned, binned, gaussian_bins
from mammofed.server.methods.classifiers.growing import Plan, grow
from mammofed.server.methods.classifiers.trees import BINS
from mammofed.server.methods.explaining import explain_splits
from mammofed.server.methods.separability import divergence
from mammofed.server.methods.survey import survey


def bagging(fed: Asker, view: View) -> Trees:
    settings = fed.settings.classical
    return _forest(fed, binned(fed, view, BINS), Plan(settings.depth or 5, settings.trees or 25))


def random_forest(fed: Asker, view: View) -> Trees:
    settings, table = fed.settings.classical, binned(fed, view, BINS)
    draw = max(int(np.sqrt(table.survey.width)), 1)
    return _forest(fed, table, Plan(settings.depth or 6, settings.trees or 100, draw=draw))


def _forest(fed: Asker, table: Binned, plan: Plan) -> Trees:
    grown = grow(fed, table, plan)
    explain_splits(fed, table.before, grown.gains(table.survey.width))
    return grown.model(table)


def random_split_forest(fed: Asker, view: View) -> Trees:
    """Splits are drawn, not sought. Features that separate the classes are drawn more often."""
    settings, found = fed.settings.classical, survey(fed, view)
    # Deep enough only that a typical leaf is one that its sites give out.
    fitting = np.log2(found.patients / fed.sites / (2 * MIN_LEAF_PATIENTS))
    depth = settings.depth or int(np.clip(fitting, 1, 5))
    appeal = (divergence(found) * found.varying).round(6).clip(1e-9, 1)
    query = random_trees(fed.settings, view.then(found.scale), appeal, depth, 200)
    return leaf_model(query, fed.sum(query), found.prior, smoothing=1)


def random_trees(
    settings: Settings, view: View, appeal: NDArray[Any], depth: int, trees: int
) -> Leaves:
    """For a standardised view. `appeal` is each column's relative chance of being split on."""
    random, bins = np.random.default_rng(settings.seed), settings.classical.bins or BINS
    shape = settings.classical.trees or trees, 2 ** min(depth, MAX_LEAF_DEPTH) - 1
    return Leaves(
        view=view.then(gaussian_bins(bins)),
        column=random.choice(len(appeal), shape, p=appeal / appeal.sum()),
        cut=random.integers(bins - 1, size=shape),
    )


def leaf_model(query: Leaves, counts: NDArray[Any], prior: NDArray[Any], smoothing: float) -> Trees:
    """Each leaf's counts, with `smoothing` rows' worth of the prior added."""
    chances = (counts + smoothing * prior) / (counts.sum(axis=2, keepdims=True) + smoothing)
    value = np.pad(chances, ((0, 0), (query.column.shape[1], 0), (0, 0))).reshape(-1, len(prior))
    return Trees(steps=query.view.steps, branches=query.branches, value=value, combine="mean")
