"""Growing trees a level at a time, from one histogram for each level."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.trees import Branches, Trees
from mammofed.common.queries.counts import MAX_CELLS, Histogram
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import Binned, entropy

_ROUNDING = 1e-5  # of weighted counts, which must not decide between equal splits


@dataclass(frozen=True)
class Plan:
    depth: int
    trees: int = 1  # several grow on bootstrap samples
    columns: NDArray[Any] | None = None  # to split on; all by default
    draw: int | None = None  # how many of them each node is offered
    multiway: bool = False
    criterion: Literal["gain", "gain ratio", "errors"] = "gain"
    boost: Trees | None = None
    shift: float = 0


@dataclass(frozen=True)
class Node:
    weight: NDArray[Any]  # by class
    patients: float
    chances: NDArray[Any]
    column: int = 0
    cut: int = 0
    children: range = range(0)
    gain: float = 0


@dataclass(frozen=True)
class Grown:
    """The first nodes are the roots, and children come after their parents."""

    nodes: list[Node]
    trees: int
    depth: int

    @property
    def branches(self) -> Branches:
        rows = [
            (node.column, node.cut, min(node.children, default=n), len(node.children) or 1)
            for n, node in enumerate(self.nodes)
        ]
        column, cut, first, ways = np.array(rows, np.int32).T
        roots = np.arange(self.trees, dtype=np.int32)
        return Branches(
            roots=roots, column=column, cut=cut, first=first, ways=ways, depth=self.depth
        )

    @property
    def patients(self) -> NDArray[Any]:
        return np.array([node.patients for node in self.nodes])

    def gains(self, width: int) -> NDArray[Any]:
        return np.bincount([n.column for n in self.nodes], [n.gain for n in self.nodes], width)

    def model(self, table: Binned) -> Trees:
        value = np.stack([node.chances for node in self.nodes])
        return Trees(steps=table.view.steps, branches=self.branches, value=value, combine="mean")


def grow(fed: Asker, table: Binned, plan: Plan) -> Grown:
    least, prior = fed.settings.classical.min_leaf - _ROUNDING, table.survey.prior
    offered = np.arange(table.survey.width) if plan.columns is None else plan.columns
    random = np.random.default_rng(fed.settings.seed)
    nodes, frontier = [Node(prior, 0, prior)] * plan.trees, list(range(plan.trees))

    def leaf(weight: NDArray[Any], patients: float, parent: Node) -> Node:
        # One row's worth of the prior keeps a pure leaf from ruling a class out. A bin with too
        # few patients, which only a split into all bins makes, says nothing of its own.
        chances = (weight + prior) / (weight.sum() + 1)
        return Node(weight, patients, chances if patients >= least else parent.chances)

    for level in range(plan.depth):
        columns = np.tile(offered.astype(np.int16), (len(frontier), 1))
        if plan.draw:
            columns = np.sort(random.permuted(columns, axis=1)[:, : plan.draw])
        so_far, next_frontier = Grown(nodes, plan.trees, level).branches, []
        cells = _histograms(fed, table, plan, so_far, np.array(frontier), columns)
        for n, own, (weight, patients) in zip(frontier, columns, cells, strict=True):
            if level == 0:
                nodes[n] = leaf(weight[0].sum(axis=0), patients[0].sum(), nodes[n])
            if (split := _best_split(weight, patients, plan, least)) is None:
                continue
            place, cut, gain = split
            starts = np.arange(table.bins) if plan.multiway else [0, cut + 1]
            children = range(len(nodes), len(nodes) + len(starts))
            nodes[n] = replace(nodes[n], column=own[place], cut=cut, children=children, gain=gain)
            parts = (np.add.reduceat(counts[place], starts) for counts in (weight, patients))
            nodes += [leaf(rows, size, nodes[n]) for rows, size in zip(*parts, strict=True)]
            next_frontier += [c for c in children if _divisible(nodes[c], least)]
        if not (frontier := next_frontier):
            break
    return Grown(nodes, plan.trees, plan.depth)


def _divisible(node: Node, least: float) -> bool:
    return node.patients >= 2 * least and int(np.count_nonzero(node.weight)) > 1


def _histograms(
    fed: Asker,
    table: Binned,
    plan: Plan,
    branches: Branches,
    nodes: NDArray[Any],
    columns: NDArray[Any],
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    size = MAX_CELLS // (columns.shape[1] * table.bins)
    for start in range(0, len(nodes), size):
        query = Histogram(
            view=table.view,
            branches=branches,
            nodes=nodes[start : start + size],
            columns=columns[start : start + size],
            bins=table.bins,
            bagged=plan.trees > 1,
            boost=plan.boost,
            shift=plan.shift,
        )
        cells = fed.sum(query)
        yield from zip(cells.weight, cells.patients, strict=True)


def _best_split(
    weight: NDArray[Any], patients: NDArray[Any], plan: Plan, least: float
) -> tuple[int, int, float] | None:
    """The column's place, the cut and the gain, from one node's cells by column and bin."""
    if plan.multiway:
        parts, sizes = weight[:, None], patients[:, None]
    else:
        parts, sizes = both_sides(weight), both_sides(patients)
    impurity = _errors if plan.criterion == "errors" else entropy
    gain = impurity(weight[0].sum(axis=0)) - impurity(parts).sum(axis=2)
    gain = np.where((sizes >= least).sum(axis=2) >= 2, gain, -np.inf)
    cuts = _first_best(gain)
    score = gain = gain[np.arange(len(gain)), cuts]
    # OneR always names its feature, even where no bin overturns the commonest class.
    useful = gain > (-np.inf if plan.criterion == "errors" else _ROUNDING)
    if not useful.any():
        return None
    if plan.criterion == "gain ratio":
        # As in C4.5, among the columns with at least the mean gain.
        balance = entropy(parts[np.arange(len(gain)), cuts].sum(axis=2))
        good = gain >= gain[useful].mean() - _ROUNDING
        score = np.where(good, gain / np.maximum(balance, 1e-9) * weight[0].sum(), -np.inf)
    elif plan.criterion == "errors":
        score = gain - 1e-3 * entropy(weight).sum(axis=1)  # breaks ties
    place = int(_first_best(score))
    return place, int(cuts[place]), float(gain[place])


def _first_best(score: NDArray[Any]) -> NDArray[Any]:
    return (score >= score.max(axis=-1, keepdims=True) - _ROUNDING).argmax(axis=-1)


def both_sides(counts: NDArray[Any]) -> NDArray[Any]:
    """From counts by column and bin to counts by column, cut and side."""
    below = counts.cumsum(axis=1)
    return np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]], axis=2)


def _errors(counts: NDArray[Any]) -> NDArray[Any]:
    return counts.sum(axis=-1) - counts.max(axis=-1)
