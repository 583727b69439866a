"""Linear models, and the model that reads no feature."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.shapes import CLASSES, MAX_WIDTH, require_real
from mammofed.common.predictors.steps import Steps
from mammofed.common.schema import Frozen
from mammofed.common.wire import Array

COLUMNS = range(1, CLASSES.stop)
ABSENT = -30.0  # the logit of a class that was not learned


def per_class(z: NDArray[Any]) -> NDArray[Any]:
    """Logits from outputs, of which two classes may share one."""
    return np.concatenate([np.zeros_like(z), z], axis=-1) if z.shape[-1] == 1 else z


class Linear(Frozen):
    kind: Literal["linear"] = "linear"
    steps: Steps = ()
    weight: Array  # features by classes; two classes may share one column of log odds
    bias: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.weight, range(1, 2 * MAX_WIDTH + 1), COLUMNS)
        require_real(self.bias, self.weight.shape[1])
        return self

    def logits(self, inputs: Inputs) -> NDArray[Any]:
        return per_class(inputs.features(self.steps) @ self.weight + self.bias)


class Constant(Frozen):
    kind: Literal["constant"] = "constant"
    bias: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.bias, CLASSES)
        return self

    def logits(self, inputs: Inputs) -> NDArray[Any]:
        return np.tile(self.bias, (len(inputs), 1))
