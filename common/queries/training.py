"""One round of local training of a network."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mammofed.common.masking import UPDATES, Ring
from mammofed.common.predictors.network import Network
from mammofed.common.queries.base import Query
from mammofed.common.settings.network import MAX_NETWORKS
from mammofed.common.settings.privacy import Privacy

# The noise that a private study leaves in each trained weight, by privacy.layers.
_DRIFT = {"head": 0.09, "norms": 0.01, "all": 0.002}
VALIDATION_BINS = 256


@dataclass(frozen=True)
class Update:
    loss: float
    change: NDArray[Any]  # of Network.flat, averaged over the sites that answered
    bins: NDArray[Any]  # `metrics.tally` of the validation rows before training, if asked for


class Train(Query[Update]):
    """A site answers [1, loss, change...], times its share, and then the bins over `rows`.

    Its share is its part of the `rows` of all sites, held within training.weight_ratio.
    Under differential privacy the loss is left at zero, and all sites have equal shares.
    """

    ring: ClassVar[Ring] = UPDATES
    kind: Literal["train"] = "train"
    model: Network
    round: int = Field(ge=0)
    rows: float = Field(ge=1)
    member: int = Field(0, ge=0, lt=MAX_NETWORKS)  # which network of an ensemble
    # The scores ride along, because any other query would wait for the sites that are away.
    validate_first: bool = False
    # Under differential privacy, each class's weight in the loss. Sampling is never rebalanced.
    balance: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()

    def read(self, total: NDArray[Any], classes: int) -> Update:
        share, end = total[0], 2 + self.model.size
        if not 0 <= share < 2.001:
            raise ValueError("the sites' shares do not add up")
        curves = (1 if classes == 2 else classes) * self.validate_first
        bins = np.rint(total[end:] * self.rows).reshape(curves, 2, VALIDATION_BINS)
        share = share or np.float32(1)  # no training patients, and so no change
        return Update(float(total[1] / share), total[2:end].reshape(end - 2) / share, bins)


def drift(privacy: Privacy) -> float:
    return privacy.step_size * _DRIFT[privacy.layers]


def clip(change: NDArray[Any], network: Network, limit: float) -> None:
    """Cut the root-mean-square change of the learned weights to `limit`, in place."""
    statistics = np.flatnonzero(network.statistics)
    kept, change[statistics] = change[statistics], 0
    size = float(np.linalg.norm(change)) / (change.size - len(statistics)) ** 0.5
    if size > limit:
        change *= limit / size
    change[statistics] = kept
