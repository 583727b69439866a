"""A researcher's own method, in the catalog of this process for the length of a simulation.

A real site checks a study against its own installed catalog, so it can never be sent one of these.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from mammofed.common.backbones import backbone_path, keep_backbone
from mammofed.common.catalog import METHODS, QUERIES, Fidelity, Method
from mammofed.common.errors import UserError, unknown
from mammofed.common.predictors import Predictor
from mammofed.common.queries.view import View
from mammofed.common.storage import cache_folder
from mammofed.server.federation import Federation

_MODULE = "mammofed.server.methods.own"  # where the pipeline looks for "own:fit"


@dataclass(frozen=True)
class OwnClassifier:
    """`fit(federation, view)` asks the sites for sums, and returns a predictor such as `Linear`."""

    name: str
    fit: Callable[[Federation, View], Predictor]
    asks: tuple[str, ...] = ("moments",)  # the kinds of query that the sites are to allow
    features: tuple[str, ...] = ("glcm",)  # unless the study sets features.extract
    fidelity: Fidelity = "approximate"


@dataclass(frozen=True)
class OwnNetwork:
    """`build(classes)` returns a torch module from (images, 1, height, width) to logits."""

    name: str
    build: Callable[[int], Any]


@contextmanager
def installed(own: OwnClassifier | OwnNetwork) -> Iterator[None]:
    if own.name in METHODS or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", own.name):
        raise UserError(
            f"{own.name!r} cannot name your model: use lower-case letters, digits and hyphens,"
            " and no name from `mammofed models`."
        )
    with ExitStack() as stack:
        entry = _network(own, stack) if isinstance(own, OwnNetwork) else _classifier(own, stack)
        METHODS[own.name] = entry
        stack.callback(METHODS.pop, own.name)
        yield


def _classifier(own: OwnClassifier, stack: ExitStack) -> Method:
    if strange := [kind for kind in own.asks if kind not in QUERIES]:
        raise UserError(unknown("query", strange[0], QUERIES))
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    vars(module)["fit"] = own.fit
    stack.callback(sys.modules.pop, _MODULE)
    defaults = {"features": {"extract": list(own.features)}}
    summary = "The researcher's own method"
    return Method(summary, "classical", own.fidelity, "own:fit", tuple(own.asks), None, defaults)


def _network(own: OwnNetwork, stack: ExitStack) -> Method:
    from mammofed.common.nets.own import registered

    architecture, store = f"own_{own.name}", cache_folder()
    stack.enter_context(registered(architecture, own.build))
    # It brings its own starting weights, so an empty file stands for the pretrained ones.
    weights = backbone_path(store, keep_backbone(store, b""))
    template = METHODS["resnet18"]
    backbone = {"name": architecture, "weights": str(weights)}
    return replace(
        template,
        summary="The researcher's own network, trained with federated averaging",
        defaults={**template.defaults, "backbone": backbone},
    )
