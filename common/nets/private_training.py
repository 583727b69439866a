"""DP-SGD with one clipped gradient for each patient, for any architecture."""

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mammofed.common.nets.architectures import frozen, thawed
from mammofed.common.nets.augmentation import augment
from mammofed.common.nets.device import as_input, device, has_bf16
from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.network import Network

# Her images, their classes, and her weight in the loss, which is at most one.
Patient = tuple[Inputs, NDArray[Any], float]
_IMAGES_A_PASS = 8


class PrivateTrainer:
    """Gradients are scaled to the norm one. Memory holds one patient's, whatever the batch."""

    def __init__(self, network: Network, layers: str) -> None:
        self._network, self._module = network, thawed(network)
        # In eval mode BatchNorm keeps its pretrained statistics, so no patient affects another.
        self._module.eval()
        # A copy in bfloat16 spares casting every weight, and its gradient, for every patient.
        self._dtype = torch.bfloat16 if has_bf16() else torch.float32
        self._working = copy.deepcopy(self._module).to(self._dtype).requires_grad_(False)
        self._weights = _trained(self._module, layers)
        self._copies = [p.requires_grad_() for p in _trained(self._working, layers)]
        self._total = torch.zeros(sum(p.numel() for p in self._weights), device=device())
        parts = self._total.split([p.numel() for p in self._weights])
        self._sums = [
            part.as_strided(p.shape, p.stride())
            for part, p in zip(parts, self._weights, strict=True)
        ]

    def clipped_sum(self, patients: Iterable[Patient]) -> NDArray[np.float32]:
        self._total.zero_()
        for images, y, weight in patients:
            gradients = self._gradients(images, y)
            norms = torch._foreach_norm(gradients, 2, torch.float32)
            norm = torch.linalg.vector_norm(torch.stack(norms)).item()
            if math.isfinite(norm):  # an error here would tell of this one patient
                torch._foreach_add_(self._sums, gradients, alpha=weight / max(norm, 1))
        return self._total.cpu().numpy()

    def step(
        self, patients: Iterable[Patient], add_noise: Callable[[NDArray[Any]], None], rate: float
    ) -> None:
        """An empty batch makes a step of noise alone."""
        total = self.clipped_sum(patients)
        add_noise(total)
        with torch.no_grad():
            self._total.copy_(torch.from_numpy(total))
            torch._foreach_add_(self._weights, self._sums, alpha=-rate)
            torch._foreach_copy_(self._copies, self._weights)

    def network(self) -> Network:
        return frozen(self._module, self._network.architecture, self._network.classes)

    def _gradients(self, images: Inputs, y: NDArray[Any]) -> list[torch.Tensor]:
        for copied in self._copies:
            copied.grad = None
        for positions, pixels in images.batches(_IMAGES_A_PASS):
            logits = self._working(augment(as_input(pixels)).to(self._dtype)).float()
            target = torch.from_numpy(y[positions]).to(device())
            (torch.nn.functional.cross_entropy(logits, target, reduction="sum") / len(y)).backward()
        return [torch.zeros_like(p) if p.grad is None else p.grad for p in self._copies]


def _trained(module: Any, layers: str) -> list[torch.Tensor]:
    head = {id(p) for p in module.get_classifier().parameters()}
    return [
        p
        for p in module.parameters()
        if layers == "all" or id(p) in head or (layers == "norms" and p.ndim == 1)
    ]
