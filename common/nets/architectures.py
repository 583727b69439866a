"""timm networks for grey images, to and from plain arrays."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import timm
import torch

from mammofed.common.errors import UserError
from mammofed.common.nets.device import place
from mammofed.common.predictors.network import Network

_evaluated: list[Network] = []  # the network whose weights the shell holds unchanged, if any


def pretrained(architecture: str, weights: Path, **options: Any) -> torch.nn.Module:
    source = {"file": str(weights), "custom_load": False}
    try:
        return timm.create_model(
            architecture, pretrained=True, pretrained_cfg_overlay=source, in_chans=1, **options
        )
    except Exception as error:
        raise UserError(
            f"The pretrained weights do not load into a timm model named {architecture!r}:"
            " check backbone.name and backbone.weights."
        ) from error


def initial_network(architecture: str, weights: Path, classes: int, seed: int) -> Network:
    torch.manual_seed(seed)
    module = pretrained(architecture, weights, num_classes=classes)
    return frozen(module, architecture, classes)


def frozen(module: torch.nn.Module, architecture: str, classes: int) -> Network:
    # BatchNorm's integer counters are left out: with a fixed momentum nothing reads them.
    weights = {
        name: tensor.cpu().numpy().copy()
        for name, tensor in module.state_dict().items()
        if tensor.is_floating_point()
    }
    return Network(architecture=architecture, classes=classes, weights=weights)


def thawed(network: Network) -> torch.nn.Module:
    """The network as a module, which stays valid until the next call."""
    _evaluated.clear()
    module = _shell(network.architecture, network.classes)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.from_numpy(network.weights[name]).view(tensor.shape))
    return module


def for_inference(network: Network) -> torch.nn.Module:
    """As `thawed`, but loaded only once while the same network scores patient after patient."""
    if not (_evaluated and _evaluated[0] is network):
        thawed(network).eval()
        _evaluated.append(network)
    return _shell(network.architecture, network.classes)


@lru_cache(maxsize=2)
def _shell(architecture: str, classes: int) -> torch.nn.Module:
    with torch.random.fork_rng():
        return place(timm.create_model(architecture, in_chans=1, num_classes=classes))
