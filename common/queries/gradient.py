"""The losses of models on features, and their gradients."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from numpy.typing import NDArray
from pydantic import model_validator

from mammofed.common.predictors.linear import COLUMNS, Linear
from mammofed.common.predictors.shapes import MAX_WIDTH, require_real
from mammofed.common.predictors.steps import Layer
from mammofed.common.queries.base import Query
from mammofed.common.wire import Array

# Cross-entropy, or the squared hinge of each class against the rest.
Loss = Literal["logistic", "hinge"]
MAX_MODELS, MAX_HIDDEN = 256, 128
_ROWS = range(2, MAX_WIDTH + 2)


@dataclass(frozen=True)
class Slope:
    loss: float
    gradient: NDArray[Any]


class Gradient(Query[Slope]):
    """A linear model's loss, summed over the view's rows. Under a bound it is left at zero."""

    kind: Literal["gradient"] = "gradient"
    parameters: Array  # a Linear's weight, with its bias as the last row
    loss: Loss = "logistic"

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.parameters, _ROWS, COLUMNS)
        return self

    @property
    def model(self) -> Linear:
        return Linear(steps=self.view.steps, weight=self.parameters[:-1], bias=self.parameters[-1])

    def read(self, total: NDArray[Any], classes: int) -> Slope:
        return Slope(float(total[0]), total[1:].reshape(self.parameters.shape))


class Backprop(Query[Slope]):
    """As `Gradient`, with a tanh layer first. The gradient is flat: `hidden`, then `parameters`."""

    kind: Literal["backprop"] = "backprop"
    hidden: Array  # with the bias as the last row
    parameters: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.hidden, _ROWS, range(1, MAX_HIDDEN + 1))
        require_real(self.parameters, self.hidden.shape[1] + 1, COLUMNS)
        if self.view.split != "train":
            raise ValueError("only training patients are learned from")
        return self

    @property
    def layer(self) -> Layer:
        return Layer(weight=self.hidden[:-1], bias=self.hidden[-1], activation="tanh")

    def read(self, total: NDArray[Any], classes: int) -> Slope:
        return Slope(float(total[0]), total[1:].reshape(self.hidden.size + self.parameters.size))


class Losses(Query[NDArray[Any]]):
    """The summed loss of each of several linear models."""

    kind: Literal["losses"] = "losses"
    parameters: Array  # one model's, as in `Gradient`, after another
    loss: Loss = "logistic"

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.parameters, range(1, MAX_MODELS + 1), _ROWS, COLUMNS)
        return self

    def read(self, total: NDArray[Any], classes: int) -> NDArray[Any]:
        return total.reshape(len(self.parameters))
