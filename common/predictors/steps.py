"""Fitted transformations of a feature matrix. Each treats every row on its own."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mammofed.common.schema import Frozen
from mammofed.common.wire import Array


class Scale(Frozen):
    """Standardise each column. A missing value becomes the mean."""

    kind: Literal["scale"] = "scale"
    mean: Array
    scale: Array

    def apply(self, x: NDArray[Any]) -> NDArray[Any]:
        scaled = (x - self.mean) / self.scale
        scaled[np.isnan(scaled)] = 0
        return scaled


Step = Scale
