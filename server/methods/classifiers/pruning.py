"""Pruning a grown tree: a subtree becomes a leaf unless it does better than one."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from mammofed.common.queries.counts import Histogram
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import Binned
from mammofed.server.methods.classifiers.growing import Grown, Node
from mammofed.server.methods.survey import held_out, log_prior

_CONFIDENCE = 0.25  # C4.5's default


def pruned(fed: Asker, table: Binned, tree: Grown) -> Grown:
    how = fed.settings.classical.prune
    if how == "none":
        return tree
    cost = pessimistic_errors(tree) if how == "pessimistic" else _held_out_loss(fed, table, tree)
    split = np.zeros(len(cost), bool)
    for n, node in reversed(list(enumerate(tree.nodes))):
        below = cost[node.children].sum()
        if node.children and below < cost[n] - 1e-6:
            split[n], cost[n] = True, below
    order = [0]
    nodes: list[Node] = []
    for n in order:
        node = tree.nodes[n]
        if split[n]:
            nodes.append(replace(node, children=range(len(order), len(order) + len(node.children))))
            order += node.children
        else:
            nodes.append(Node(node.weight, node.patients, node.chances))
    return replace(tree, nodes=nodes)


def pessimistic_errors(tree: Grown) -> NDArray[Any]:
    """C4.5's upper confidence limit on each node's errors, were it a leaf.

    The classes count equally. Otherwise a rare one wins no leaf, and the whole tree goes.
    """
    weight = np.stack([node.weight for node in tree.nodes])
    rows = np.maximum(weight.sum(axis=1), 1e-9)
    balanced = weight / np.maximum(weight[0], 1e-9)
    right = rows * np.maximum(balanced.max(axis=1), 1e-12) / np.maximum(balanced.sum(axis=1), 1e-12)
    limit = betaincinv(rows - right + 1, right, 1 - _CONFIDENCE)
    return limit * balanced.sum(axis=1) * rows[0] / np.count_nonzero(weight[0])


def _held_out_loss(fed: Asker, table: Binned, tree: Grown) -> NDArray[Any]:
    """Each node's log loss on the validation rows that reach it, were it a leaf."""
    nodes = np.arange(len(tree.nodes))
    query = Histogram(
        view=held_out(table.view),
        branches=tree.branches,
        nodes=nodes,
        columns=np.zeros((len(nodes), 1), int),
        bins=table.bins,
    )
    rows = fed.sum(query).weight.sum(axis=(1, 2))
    for n in nodes[::-1]:
        rows[n] += rows[tree.nodes[n].children].sum(axis=0)
    return -(rows * log_prior(np.stack([node.chances for node in tree.nodes]))).sum(axis=1)
