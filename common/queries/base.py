"""What every query has in common."""

from abc import abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from numpy.typing import NDArray
from pydantic import Field

from mammofed.common.masking import SUMS, Ring
from mammofed.common.queries.view import View
from mammofed.common.schema import Frozen

T_co = TypeVar("T_co", covariant=True)


class Bound(Frozen):
    """The terms of a query under differential privacy."""

    clip: float = Field(ge=1e-3, le=1e4)  # the L2 norm to which one patient's answer is cut
    share: float = Field(ge=1e-6, le=1)  # of the budget of the patients in the view's split


class Query(Frozen, Generic[T_co]):
    """A site answers with one flat vector. Vectors add up over patients and over sites."""

    ring: ClassVar[Ring] = SUMS
    kind: str
    view: View
    bound: Bound | None = None

    @abstractmethod
    def read(self, total: NDArray[Any], classes: int) -> T_co:
        """Give the vector its meaning. Raises ValueError if it has the wrong length."""
