"""The loss of a linear model and its gradient."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.base import Query
from mammofed.common.wire import Array


@dataclass(frozen=True)
class Slope:
    loss: float
    gradient: NDArray[Any]


class Gradient(Query[Slope]):
    """Cross-entropy summed over the view's rows. Under a bound the loss is left at zero."""

    kind: Literal["gradient"] = "gradient"
    parameters: Array  # a Linear's weight, with its bias as the last row

    @property
    def model(self) -> Linear:
        return Linear(steps=self.view.steps, weight=self.parameters[:-1], bias=self.parameters[-1])

    def read(self, total: NDArray[Any], classes: int) -> Slope:
        return Slope(float(total[0]), total[1:].reshape(self.parameters.shape))
