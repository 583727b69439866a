"""Running a coordinator's model on a site's rows."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from mammofed.client import local_models
from mammofed.client.dataset import Dataset, Rows
from mammofed.common import wire
from mammofed.common.errors import Code, Refused
from mammofed.common.predictors import Predictor
from mammofed.common.predictors.blend import Blend
from mammofed.common.predictors.network import Network
from mammofed.common.settings import Settings

T = TypeVar("T")
_KEPT_LOGITS = 64

# Calibration and evaluation ask about the same networks and rows several times.
_logits: WeakKeyDictionary[Dataset, dict[object, NDArray[Any]]] = WeakKeyDictionary()
_own: WeakKeyDictionary[Dataset, dict[object, Network]] = WeakKeyDictionary()


def admit(network: Network, settings: Settings) -> None:
    expected = ("network", settings.backbone.name, settings.classes)
    if (settings.method.family, network.architecture, network.classes) != expected:
        raise Refused(Code.OUTSIDE_STUDY, "the network is not the study's")
    from mammofed.common.nets.architectures import layout

    shapes = [(name, a.shape) for name, a in network.weights.items() if a.dtype == np.float32]
    if len(shapes) < len(network.weights) or shapes != layout(*expected[1:]):
        raise Refused(Code.OUTSIDE_STUDY, "the weights do not fit the study's architecture")


def logits_at_site(model: Predictor, rows: Rows) -> NDArray[Any]:
    if isinstance(model, Blend):
        return model.combine([logits_at_site(member, rows) for member in model.members])
    if not isinstance(model, Network):
        return model.logits(rows)
    network, dataset = model, rows.dataset
    admit(network, dataset.settings)
    if dataset.settings.private:  # asked patient by patient, which a digest each would slow
        return network.logits(rows)
    digest = wire.digest(network)

    def scored() -> NDArray[Any]:
        if not (network.local and local_models.has_own(dataset)):
            return network.logits(rows)
        kept, most = _own.setdefault(dataset, {}), dataset.settings.training.networks
        return _kept(kept, digest, lambda: local_models.adapted(network, dataset), most).logits(
            rows
        )

    key = digest, rows.index.tobytes()
    return _kept(_logits.setdefault(dataset, {}), key, scored, _KEPT_LOGITS)


def _kept(store: dict[object, T], key: object, compute: Callable[[], T], most: int) -> T:
    if key not in store:
        if len(store) >= most:
            del store[next(iter(store))]
        store[key] = compute()
    return store[key]
