"""One round of local training of a network."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from numpy.typing import NDArray
from pydantic import Field

from mammofed.common.masking import UPDATES, Ring
from mammofed.common.predictors.network import Network
from mammofed.common.queries.base import Query


@dataclass(frozen=True)
class Update:
    loss: float
    change: NDArray[Any]  # of Network.flat, averaged over the sites that answered


class Train(Query[Update]):
    """A site answers [1, loss, change...], times its share of the `rows` of all sites.

    Under differential privacy the loss is left at zero, and all sites have equal shares.
    """

    ring: ClassVar[Ring] = UPDATES
    kind: Literal["train"] = "train"
    model: Network
    round: int = Field(ge=0)
    rows: float = Field(ge=1)
    # Under differential privacy, each class's weight in the loss. Sampling is never rebalanced.
    balance: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()

    def read(self, total: NDArray[Any], classes: int) -> Update:
        share = total[0]
        if not 0 < share < 1.001:
            raise ValueError("the sites' shares do not add up")
        return Update(float(total[1] / share), total[2:].reshape(self.model.size) / share)
