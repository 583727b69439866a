"""Decision trees on binned features."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.linear import ABSENT
from mammofed.common.predictors.shapes import CLASSES, MAX_WIDTH, require_real, require_whole
from mammofed.common.predictors.steps import MAX_BINS, Steps
from mammofed.common.schema import Frozen
from mammofed.common.wire import Array

MAX_TREES, MAX_DEPTH, MAX_NODES = 256, 10, 1 << 19


class Branches(Frozen):
    """The splits of some trees. A row at node n goes on to `first + clip(bin - cut, 0, ways - 1)`.

    So a binary split has two ways, an ID3 split has a way for each bin and a cut of zero, and a
    leaf has one way, to itself.
    """

    roots: Array
    column: Array
    cut: Array
    first: Array
    ways: Array
    depth: int = Field(ge=0, le=MAX_DEPTH)

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_whole(self.column, range(MAX_WIDTH), range(1, MAX_NODES + 1))
        nodes = len(self.column)
        require_whole(self.roots, range(nodes), range(1, MAX_TREES + 1))
        require_whole(self.cut, range(MAX_BINS), nodes)
        require_whole(self.first, range(nodes), nodes)
        require_whole(self.ways, range(1, MAX_BINS + 1), nodes)
        if (self.first.astype(int) + self.ways).max() > nodes:
            raise ValueError("a branch leads to no node")
        return self

    @classmethod
    def full(cls, column: NDArray[Any], cut: NDArray[Any], ways: int = 2) -> Self:
        """Full trees, from the columns and cuts by tree and inner node, level after level."""
        trees, inner = column.shape
        node = np.arange(inner * ways + 1)
        roots, padding = np.arange(trees) * len(node), ((0, 0), (0, len(node) - inner))
        return cls(
            roots=roots,
            column=np.pad(column, padding).ravel(),
            cut=np.pad(cut, padding).ravel(),
            first=(roots[:, None] + np.where(node < inner, ways * node + 1, node)).ravel(),
            ways=np.tile(np.where(node < inner, ways, 1), trees),
            depth=round(np.log(len(node) - inner) / np.log(ways)),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        starts = np.cumsum([0, *(len(part.column) for part in parts[:-1])])
        placed = list(zip(parts, starts, strict=True))
        return cls(
            roots=np.concatenate([part.roots + start for part, start in placed]),
            column=np.concatenate([part.column for part in parts]),
            cut=np.concatenate([part.cut for part in parts]),
            first=np.concatenate([part.first + start for part, start in placed]),
            ways=np.concatenate([part.ways for part in parts]),
            depth=max(part.depth for part in parts),
        )

    def leaves(self, bins: NDArray[Any]) -> NDArray[Any]:
        """The node at which each row ends, in each tree."""
        node, row = np.tile(self.roots, (len(bins), 1)), np.arange(len(bins))[:, None]
        for _ in range(self.depth):
            way = np.clip(bins[row, self.column[node]] - self.cut[node], 0, self.ways[node] - 1)
            node = self.first[node] + way
        return node


class Trees(Frozen):
    kind: Literal["trees"] = "trees"
    steps: Steps = ()
    branches: Branches
    value: Array  # nodes by classes
    # Whether the leaves hold probabilities to be averaged, or logits to be added.
    combine: Literal["mean", "sum"]

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.value, len(self.branches.column), CLASSES)
        return self

    def logits(self, inputs: Inputs) -> NDArray[Any]:
        leaves = self.branches.leaves(inputs.features(self.steps))
        total = sum(self.value[nodes] for nodes in leaves.T)
        if self.combine == "sum":
            return np.asarray(total)
        return np.log(np.maximum(total / leaves.shape[1], np.exp(ABSENT)))
