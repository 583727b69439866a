"""The study's features of built-in synthetic images."""

from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from mammofed.common.queries.base import Query


class Reference(Query[NDArray[Any]]):
    """One row for each image; odd rows show a malignant lesion. No patient's data enters.

    Private methods take the features' scale and main directions from these, at no cost in budget.
    """

    kind: Literal["reference"] = "reference"
    picture: Literal["region", "whole"]
    count: int = Field(ge=2, le=512)

    def read(self, total: NDArray[Any], classes: int) -> NDArray[Any]:
        return total.reshape(self.count, -1)
