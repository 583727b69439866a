"""Boosted trees. Sites work out each row's weight from the trees so far, and never send it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.linear import ABSENT
from mammofed.common.predictors.trees import Branches, Trees
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker, together
from mammofed.server.methods.binning import Binned, binned, entropy, marginals
from mammofed.server.methods.classifiers.growing import Grown, Plan, both_sides, grow
from mammofed.server.methods.classifiers.pruning import pruned
from mammofed.server.methods.classifiers.trees import BINS, with_rules
from mammofed.server.methods.explaining import explain_splits
from mammofed.server.methods.survey import log_prior


def adaboost(fed: Asker, view: View) -> Trees:
    settings = fed.settings.classical
    plan = Plan(settings.depth or 1)
    return _boost(fed, binned(fed, view, BINS), plan, settings.trees or 50, prune=False)


def c5(fed: Asker, view: View) -> Trees:
    """What sets C5.0 apart, from its description: winnowing, gain ratio, pruning and boosting."""
    settings, table = fed.settings.classical, binned(fed, view, BINS)
    plan = Plan(settings.depth or 4, columns=_winnowed(fed, table), criterion="gain ratio")
    return _boost(fed, table, plan, settings.trees or 10, prune=True)


def _winnowed(fed: Asker, table: Binned) -> NDArray[Any]:
    """The columns whose best split in one half of the patients helps most in the other half."""
    found = table.survey
    views = [table.view.fold(2, n, inside=True) for n in range(2)]
    jobs = [partial(marginals, view=view, width=found.width, bins=table.bins) for view in views]
    sides = [both_sides(cells.weight) for cells in together(fed, jobs)]
    helps = np.zeros(found.width)
    for own, other in sides, sides[::-1]:
        best = np.arange(found.width), entropy(own).sum(axis=2).round(6).argmin(axis=1)
        chances = (own[best] + found.prior) / (own[best].sum(axis=2, keepdims=True) + 1)
        helps += (other[best] * (log_prior(chances) - log_prior(found.prior))).sum(axis=(1, 2))
    # Weak features seldom help alone and often do together, so half of them always stay.
    kept = np.sort(found.best(helps, max((helps > 0).sum(), (found.width + 1) // 2)))
    fed.trace.notes.append(f"Winnowing kept {len(kept)} of {found.width} features.")
    return kept


def _boost(fed: Asker, table: Binned, plan: Plan, steps: int, prune: bool) -> Trees:
    """SAMME (Zhu et al. 2009), which for two classes is AdaBoost."""
    present = table.survey.present
    trees: list[tuple[Grown, float]] = []
    for _ in range(steps):
        tree = grow(fed, table, plan)
        tree = pruned(fed, table, tree) if prune else tree
        leaves = np.stack([node.weight for node in tree.nodes if not node.children])
        error = max(1 - leaves.max(axis=1).sum() / leaves.sum(), 1e-6)
        say = np.log((1 - error) / error * (present.sum() - 1))
        if trees and say < 1e-6:
            break
        trees.append((tree, say))
        fed.trace.plot("Weighted error of each tree", error)
        if error == 1e-6:
            break
        # Keeps the weights' total at the number of rows.
        shift = plan.shift - np.log(error + (1 - error) * np.exp(-say))
        plan = replace(plan, boost=_votes(table, trees), shift=float(shift))
    with_rules(fed, table, trees[0][0], "Rules of the first tree")
    explain_splits(fed, table.before, np.sum([t.gains(table.survey.width) for t, _ in trees], 0))
    model = _votes(table, trees)
    value = model.value + ABSENT * ~present
    return model.model_copy(update={"value": value})


def _votes(table: Binned, trees: list[tuple[Grown, float]]) -> Trees:
    """Each leaf gives its tree's say to its heaviest class."""
    one_hot = np.eye(len(table.survey.prior))
    value = [
        say * one_hot[node.weight.round(5).argmax()] for tree, say in trees for node in tree.nodes
    ]
    branches = Branches.joined([tree.branches for tree, _ in trees])
    return Trees(steps=table.view.steps, branches=branches, value=np.stack(value), combine="sum")
