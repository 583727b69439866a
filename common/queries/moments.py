"""Counts, sums and sums of products of the features."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mammofed.common.predictors.steps import MAX_PRODUCT_FEATURES, Complete
from mammofed.common.queries.base import Query

# Coarse, so that an answer to `Room` says little about a site's size.
WIDTHS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, MAX_PRODUCT_FEATURES)


@dataclass(frozen=True)
class Sums:
    """The first axis is the class, or has length one."""

    count: NDArray[Any]
    first: NDArray[Any]
    second: NDArray[Any]  # empty, squares, or the full matrix of products

    @property
    def mean(self) -> NDArray[Any]:
        return self.first / np.maximum(self.count, 1e-12)[:, None]

    @property
    def scatter(self) -> NDArray[Any]:
        """`second`, taken about the mean."""
        if self.second.ndim == 3:
            return self.second - self.first[:, :, None] * self.mean[:, None, :]
        return np.maximum(self.second - self.first * self.mean, 0)


class Moments(Query[Sums]):
    kind: Literal["moments"] = "moments"
    second: Literal["none", "squares", "products"] = "squares"
    by_class: bool = True
    per_patient: bool = False  # a patient's rows weigh one together
    # Under a bound the count competes with the sums for a patient's norm; this sets its part.
    count_weight: float = Field(1, gt=0, le=1e3)

    def read(self, total: NDArray[Any], classes: int) -> Sums:
        rows = total.reshape(classes if self.by_class else 1, -1)
        count, rest = rows[:, 0] / self.count_weight, rows[:, 1:]
        if self.second == "none":
            return Sums(count, rest, rest[:, :0])
        if self.second == "squares":
            return Sums(count, *np.split(rest, 2, axis=1))
        return _with_products(count, rest)


class Expectation(Query[Sums]):
    """The expected count, sums and products under `model`: the E step for missing values.

    Between two steps only the rows with a missing value change, and there may be just one. That
    is why this is no plain `Moments`, and why it counts as statistics.
    """

    kind: Literal["expectation"] = "expectation"
    model: Complete

    def read(self, total: NDArray[Any], classes: int) -> Sums:
        return _with_products(total[:1], total[None, 1:])


class Room(Query[int]):
    """The most features that every site gives products of. Each answers 1 for the WIDTHS it does.

    Products of more features than there are patients would reveal the span of their vectors.
    """

    kind: Literal["room"] = "room"

    def read(self, total: NDArray[Any], classes: int) -> int:
        return max(w for w, sites in zip(WIDTHS, total, strict=True) if sites > total[0] - 0.5)


def _with_products(count: NDArray[Any], rest: NDArray[Any]) -> Sums:
    width = round((np.sqrt(9 + 8 * rest.shape[1]) - 3) / 2)
    i, j = np.triu_indices(width)
    products = np.empty((len(rest), width, width))
    products[:, i, j] = products[:, j, i] = rest[:, width:]
    return Sums(count, rest[:, :width], products)
