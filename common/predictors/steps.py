"""Fitted transformations of a feature matrix. Each treats every row on its own."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mammofed.common.predictors.shapes import MAX_WIDTH, WIDTH, require_real, require_whole
from mammofed.common.schema import Frozen
from mammofed.common.wire import Array

MAX_BINS = 256
MAX_UNITS = 1024  # that a layer or a projection makes
MAX_PRODUCT_FEATURES = 256


class Scale(Frozen):
    """Standardise each column. A missing value becomes the mean."""

    kind: Literal["scale"] = "scale"
    mean: Array
    scale: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        for array in self.mean, self.scale:
            require_real(np.atleast_1d(array), WIDTH)
        if (self.scale <= 0).any():
            raise ValueError("a scale is not positive")
        return self

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        scaled = (x - self.mean) / self.scale
        scaled[np.isnan(scaled)] = 0
        return scaled


class Elementwise(Frozen):
    """`present` is 1 where a value is not missing; `root` is the fourth root of its size."""

    kind: Literal["elementwise"] = "elementwise"
    function: Literal["present", "root", "with squares"]

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        if self.function == "present":
            return (~np.isnan(x)).astype(float)
        if self.function == "root":
            return np.sqrt(np.sqrt(np.abs(np.nan_to_num(x))))
        return np.hstack([x, x**2])


class Complete(Frozen):
    """Standardise, and give each missing value its Gaussian mean given the rest of its row."""

    kind: Literal["complete"] = "complete"
    scale: Scale
    precision: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.scale.mean, range(1, MAX_PRODUCT_FEATURES + 1))
        require_real(self.precision, self.scale.mean.size, self.scale.mean.size)
        return self

    def gaps(self, x: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """For each pattern of missing values: its rows, its columns and their covariance."""
        missing = np.isnan(x)
        rows = np.flatnonzero(missing.any(axis=1))
        patterns, which = np.unique(missing[rows], axis=0, return_inverse=True)
        groups = np.split(rows[np.argsort(which)], np.bincount(which).cumsum())
        for pattern, group in zip(patterns, groups, strict=False):
            columns = np.flatnonzero(pattern)
            yield group, columns, np.linalg.inv(self.precision[np.ix_(columns, columns)])

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        z = self.scale.apply(x)
        for rows, columns, covariance in self.gaps(x):
            z[np.ix_(rows, columns)] = -z[rows] @ self.precision[:, columns] @ covariance
        return z


class Clip(Frozen):
    kind: Literal["clip"] = "clip"
    low: Array
    high: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.low, WIDTH)
        require_real(self.high, self.low.size)
        return self

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        return np.clip(x, self.low, self.high)


class Select(Frozen):
    kind: Literal["select"] = "select"
    columns: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_whole(self.columns, range(MAX_WIDTH), WIDTH)
        return self

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        return x[:, self.columns]


class Project(Frozen):
    kind: Literal["project"] = "project"
    matrix: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.matrix, WIDTH, range(1, MAX_UNITS + 1))
        return self

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        return x @ self.matrix


class Cap(Frozen):
    """Shrink each row to at most this L2 norm."""

    kind: Literal["cap"] = "cap"
    radius: float = Field(gt=0)

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        return x * (self.radius / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), self.radius))


class Layer(Frozen):
    """An affine map, then tanh or its derivative."""

    kind: Literal["layer"] = "layer"
    weight: Array
    bias: Array
    activation: Literal["tanh", "tanh slope"]

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.weight, WIDTH, range(1, MAX_UNITS + 1))
        require_real(self.bias, self.weight.shape[1])
        return self

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        z = x @ self.weight + self.bias
        return np.tanh(z) if self.activation == "tanh" else 1 - np.tanh(z) ** 2


class RandomFeatures(Frozen):
    """Public random directions, drawn again from the seed wherever they are needed.

    For `rbf`, the mean product of two rows' features tends to exp(-gamma |a - b|^2) (Rahimi and
    Recht 2007). tanh(gamma a.b + c) is no inner product of any features, so `sigmoid` gives the
    kernel of random tanh units in its place.
    """

    kind: Literal["random"] = "random"
    kernel: Literal["linear", "rbf", "sigmoid"]
    width: int = Field(ge=1, le=MAX_UNITS)
    gamma: float = Field(gt=0, le=1e3)
    seed: int = Field(ge=0, lt=2**32)

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        # NumPy keeps the stream of RandomState fixed across versions, and not that of Generator.
        random = np.random.RandomState(self.seed)
        z = x @ random.standard_normal((x.shape[1], self.width)) * np.sqrt(2 * self.gamma)
        if self.kernel == "rbf":
            return np.sqrt(2) * np.cos(z + random.uniform(0, 2 * np.pi, self.width))
        return z if self.kernel == "linear" else np.tanh(z + random.standard_normal(self.width))


class Bin(Frozen):
    """Replace each value by the number of edges below it."""

    kind: Literal["bin"] = "bin"
    edges: Array  # a rising row for each column, or one row for all

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.edges, WIDTH, range(1, MAX_BINS))
        if (self.edges[:, 1:] < self.edges[:, :-1]).any():
            raise ValueError("the edges of the bins do not rise")
        return self

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        if len(self.edges) == 1:
            return np.searchsorted(self.edges[0], x).astype(np.int16)
        pairs = zip(self.edges, x.T, strict=True)
        return np.stack([np.searchsorted(*pair) for pair in pairs], axis=1).astype(np.int16)


Step = Annotated[
    Scale | Elementwise | Complete | Clip | Select | Project | Cap | Layer | RandomFeatures | Bin,
    Field(discriminator="kind"),
]
Steps = Annotated[tuple[Step, ...], Field(max_length=32)]


def transform(x: NDArray[Any], steps: Steps) -> NDArray[Any]:
    for step in steps:
        x = step.apply(x)
        if x.shape[1] > 2 * MAX_WIDTH:
            raise ValueError("the steps make too many features")
    return x
