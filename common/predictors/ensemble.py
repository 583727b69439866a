"""Fitted classifiers, combined."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.linear import ABSENT, Constant, Linear
from mammofed.common.predictors.prototypes import Prototypes
from mammofed.common.predictors.shapes import require_real
from mammofed.common.predictors.trees import Trees
from mammofed.common.schema import Frozen
from mammofed.common.wire import Array

Member = Linear | Constant | Trees | Prototypes
MAX_MEMBERS = 128
# Votes alone would give a handful of scores. So much of the mean probability orders equal votes.
_TIE_BREAK = 0.05


class Ensemble(Frozen):
    """`vote` adds up the members' classes and `mean` their probabilities, by `weights`.

    In a `cascade` the first member whose top probability reaches its weight decides, or else the
    last.
    """

    kind: Literal["ensemble"] = "ensemble"
    members: tuple[Annotated[Member, Field(discriminator="kind")], ...] = Field(
        min_length=1, max_length=MAX_MEMBERS
    )
    rule: Literal["vote", "mean", "cascade"]
    weights: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_real(self.weights, len(self.members))
        if self.weights.min() < 0 or not self.weights.any():
            raise ValueError("the members' weights are negative or all zero")
        return self

    def logits(self, inputs: Inputs) -> NDArray[Any]:
        logits = np.stack([member.logits(inputs) for member in self.members])
        chances = np.exp(logits - np.logaddexp.reduce(logits, axis=2, keepdims=True))
        if self.rule == "cascade":
            sure = chances.max(axis=2) >= self.weights[:, None]
            sure[-1] = True
            return logits[sure.argmax(axis=0), np.arange(len(inputs))]
        if self.rule == "vote":
            chances = np.eye(logits.shape[2])[logits.argmax(axis=2)] + _TIE_BREAK * chances
        return np.log(np.average(chances, axis=0, weights=self.weights) + np.exp(ABSENT))
