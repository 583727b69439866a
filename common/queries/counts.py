"""Counts of rows in bins and in the leaves of trees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from numpy.typing import NDArray
from pydantic import Field, model_validator

from mammofed.common.predictors.shapes import MAX_WIDTH, WIDTH, require_whole
from mammofed.common.predictors.steps import MAX_BINS
from mammofed.common.predictors.trees import MAX_TREES, Branches, Trees
from mammofed.common.queries.base import Query
from mammofed.common.wire import Array

MAX_CELLS = 1 << 20  # nodes times columns times bins, in one histogram
MAX_LEAF_DEPTH = 6
MIN_LEAF_PATIENTS = 3


@dataclass(frozen=True)
class Cells:
    """By node, column and bin."""

    weight: NDArray[Any]  # and last by class
    patients: NDArray[Any]  # a patient's rows count as one together, so it is never too high


class Histogram(Query[Cells]):
    """For the rows that end at each of `nodes`, the bins of that node's `columns`.

    The view's steps end in bins. With `bagged`, tree t sees bootstrap sample t. With `boost`, a
    row's weight is exp(shift - the logit that `boost` gives its class).
    """

    kind: Literal["histogram"] = "histogram"
    branches: Branches
    nodes: Array
    columns: Array
    bins: int = Field(ge=2, le=MAX_BINS)
    bagged: bool = False
    boost: Trees | None = None
    shift: float = 0

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_whole(self.nodes, range(len(self.branches.column)), range(1, MAX_CELLS + 1))
        require_whole(self.columns, range(MAX_WIDTH), len(self.nodes), WIDTH)
        if self.columns.size * self.bins > MAX_CELLS:
            raise ValueError("the histogram has too many cells")
        return self

    def read(self, total: NDArray[Any], classes: int) -> Cells:
        cells = total.reshape(*self.columns.shape, self.bins, classes + 1)
        return Cells(cells[..., :-1], cells[..., -1])


class Leaves(Query[NDArray[Any]]):
    """The rows of each class in each leaf of some full binary trees.

    The view's steps end in bins. Node n of a tree has the children 2n + 1 and 2n + 2. A site
    leaves out each leaf in which it has under MIN_LEAF_PATIENTS, unless noise covers the answer.
    """

    kind: Literal["leaves"] = "leaves"
    column: Array  # by tree and inner node
    cut: Array  # the last bin that goes to the first child

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        trees, inner = range(1, MAX_TREES + 1), range(1, 2**MAX_LEAF_DEPTH)
        require_whole(self.column, range(MAX_WIDTH), trees, inner)
        require_whole(self.cut, range(MAX_BINS), *self.column.shape)
        if (self.column.shape[1] + 1).bit_count() != 1:
            raise ValueError("the trees are not full")
        return self

    @cached_property
    def branches(self) -> Branches:
        return Branches.full(self.column, self.cut)

    def read(self, total: NDArray[Any], classes: int) -> NDArray[Any]:
        return total.reshape(len(self.column), self.column.shape[1] + 1, classes)
