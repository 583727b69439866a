"""Nearest neighbours among prototypes, each the mean of several patients."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.shapes import CLASSES, WIDTH, require_real, require_whole
from mammofed.common.predictors.steps import Steps
from mammofed.common.schema import Frozen
from mammofed.common.wire import Array

MAX_PROTOTYPES = 128


class Prototypes(Frozen):
    """The nearest prototypes vote, each in inverse proportion to its distance."""

    kind: Literal["prototypes"] = "prototypes"
    steps: Steps = ()
    points: Array
    label: Array
    prior: Array  # one more vote, shared among the classes, so that none is ruled out
    neighbours: int = Field(ge=1, le=MAX_PROTOTYPES)
    order: float | None = Field(ge=1, le=10)  # of the Minkowski distance; None for Hamming's

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.points, range(1, MAX_PROTOTYPES + 1), WIDTH)
        require_real(self.prior, CLASSES)
        require_whole(self.label, range(len(self.prior)), len(self.points))
        return self

    def logits(self, inputs: Inputs) -> NDArray[Any]:
        from scipy.spatial.distance import cdist

        x = inputs.features(self.steps)
        if self.order is None:
            distance = cdist(x, self.points, "hamming")
        else:
            distance = cdist(x, self.points, "minkowski", p=self.order)
        nearest = np.argsort(distance, axis=1, kind="stable")[:, : self.neighbours]
        vote = 1 / np.maximum(np.take_along_axis(distance, nearest, axis=1), 1e-9)
        vote /= vote.mean(axis=1, keepdims=True)
        votes = np.einsum("rn,rnc->rc", vote, np.eye(len(self.prior))[self.label[nearest]])
        return np.log(votes + self.prior)
