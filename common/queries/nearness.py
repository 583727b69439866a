"""Queries that compare a site's patients with each other. Neither is a sum over single patients."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from mammofed.common.predictors.prototypes import MAX_PROTOTYPES
from mammofed.common.predictors.shapes import CLASSES, WIDTH, require_real, require_whole
from mammofed.common.queries.base import Query
from mammofed.common.queries.moments import Sums
from mammofed.common.wire import Array

GROUP_PATIENTS = 5


class Centres(Query[Sums]):
    """The count and sum of the rows nearest to each point of their class: a step of k-means.

    A site first cuts each class into groups of at least GROUP_PATIENTS, whatever the points and
    the steps are, and moves whole groups. So neither a total nor the difference between two
    rounds is one patient's. A class's first point always gets the site's most central group, and
    any patients too few to form one.
    """

    kind: Literal["centres"] = "centres"
    points: Array
    label: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.points, range(1, MAX_PROTOTYPES + 1), WIDTH)
        require_whole(self.label, range(CLASSES[-1]), len(self.points))
        return self

    def read(self, total: NDArray[Any], classes: int) -> Sums:
        rows = total.reshape(len(self.points), 1 + self.points.shape[1])
        return Sums(rows[:, 0], rows[:, 1:], rows[:, :0])


@dataclass(frozen=True)
class Nearness:
    """Means over the rows that have a neighbour of their own class and one of another."""

    rows: float
    index: float  # Thornton's: the share whose nearest neighbour has their class
    relief: NDArray[Any]  # by feature: the distance to the nearest miss less that to the hit
    thornton: NDArray[Any]  # the index of each feature alone


class Neighbours(Query[Nearness]):
    """A row's neighbours are rows of other patients at the same site."""

    kind: Literal["neighbours"] = "neighbours"

    def read(self, total: NDArray[Any], classes: int) -> Nearness:
        means = total[1:] / max(total[0], 1)
        return Nearness(float(total[0]), float(means[0]), *np.split(means[1:], 2))
