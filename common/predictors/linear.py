"""Linear models."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.steps import Step
from mammofed.common.schema import Frozen
from mammofed.common.wire import Array


class Linear(Frozen):
    kind: Literal["linear"] = "linear"
    steps: tuple[Step, ...] = ()
    weight: Array  # features by classes; two classes may share one column of log odds
    bias: Array

    def logits(self, inputs: Inputs) -> NDArray[Any]:
        z = inputs.features(self.steps) @ self.weight + self.bias
        return np.hstack([np.zeros_like(z), z]) if z.shape[1] == 1 else z
