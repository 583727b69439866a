"""The random-split forest from noisy leaf totals."""

import numpy as np

from mammofed.common.predictors.steps import Scale
from mammofed.common.predictors.trees import Trees
from mammofed.common.queries.base import Bound
from mammofed.common.queries.view import View
from mammofed.server import budget
from mammofed.server.federation import Federation
from mammofed.server.methods.classifiers.forests import leaf_model, random_trees
from mammofed.server.methods.private.basis import public_basis
from mammofed.server.methods.private.bayes import noisy_classes

_WIDTH, _WHITENING, _TREES, _DEPTH = 32, 0.5, 48, 2
_PLACING = 0.4  # of the budget left, to find where and on what to split


def random_split_forest(fed: Federation, view: View) -> Trees:
    basis = public_basis(fed, view, _WIDTH, _WHITENING)
    found = noisy_classes(fed, basis.view, _PLACING * basis.share)
    centre, within = found.prior @ found.mean, found.prior @ found.variance
    appeal = found.prior @ (found.mean - centre) ** 2 / within + 1e-12
    view = basis.view.then(Scale(mean=centre, scale=np.sqrt(within)))
    query = random_trees(fed.settings, view, appeal, fed.settings.classical.depth or _DEPTH, _TREES)
    # Each of a patient's images adds one to a leaf of every tree.
    bound = Bound(clip=len(query.column) ** 0.5, share=(1 - _PLACING) * basis.share)
    counts = fed.sum(query.model_copy(update={"bound": bound}))
    # Drawn towards the prior, a leaf whose count is mostly noise says little.
    smoothing = 1 + 4 * budget.noise(fed, bound)
    return leaf_model(query, np.maximum(counts, 0), found.prior, smoothing)
