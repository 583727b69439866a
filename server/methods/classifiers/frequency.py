"""Classifiers from one table of counts by feature, bin and class."""

import numpy as np

from mammofed.common.predictors.trees import MAX_TREES, Branches, Trees
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import binned, marginals
from mammofed.server.methods.classifiers.growing import Plan, grow
from mammofed.server.methods.classifiers.trees import with_rules
from mammofed.server.methods.survey import log_prior, narrowed, survey


def _bins(fed: Asker, view: View) -> int:
    """Up to eight, with about twice the patients in each that a leaf needs."""
    return int(np.clip(survey(fed, view).patients // (2 * fed.settings.classical.min_leaf), 2, 8))


def one_r(fed: Asker, view: View) -> Trees:
    table = binned(fed, view, _bins(fed, view))
    return with_rules(fed, table, grow(fed, table, Plan(1, multiway=True, criterion="errors")))


def frequency_nb(fed: Asker, view: View) -> Trees:
    """With one added to every count. Each feature is a one-split tree of log likelihoods."""
    table = binned(fed, narrowed(fed, view, MAX_TREES)[0], _bins(fed, view))
    found = table.survey
    counts = marginals(fed, table.view, found.width, table.bins).weight + 1
    likelihood = np.log(counts / counts.sum(axis=1, keepdims=True))
    value = likelihood - likelihood[..., found.present].max(axis=2, keepdims=True)
    value[~found.varying] = 0
    value[..., ~found.present] = np.log(1 / found.rows)
    value[0] += log_prior(found.prior)
    columns = np.arange(found.width)[:, None]
    return Trees(
        steps=table.view.steps,
        branches=Branches.full(columns, 0 * columns, ways=table.bins),
        value=np.pad(value, ((0, 0), (1, 0), (0, 0))).reshape(-1, value.shape[2]),
        combine="sum",
    )
