"""Each patient's gradient from one pass over several patients (book-keeping, Bu et al. 2023).

A layer's gradient follows from its input and the gradient at its output. A narrow layer's is formed
for each patient. A wide layer's never is: Gram matrices give its norm, and one product gives the
clipped sum. This holds only for layers whose first axis is the image, hence `suits`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_KNOWN = (nn.Conv2d, nn.Linear, nn.BatchNorm2d)


@dataclass(frozen=True)
class Gradients:
    """Of one weight tensor, for each patient of a pass."""

    weight: Tensor
    squared_norms: Tensor  # never too low
    weighted_sum: Callable[[Tensor], Tensor]


def suits(module: nn.Module) -> bool:
    """Whether the network is a plain convolutional one, which keeps images apart throughout."""
    return all(
        type(layer) in _KNOWN
        and getattr(layer, "padding_mode", "zeros") == "zeros"
        and not isinstance(getattr(layer, "padding", 0), str)
        for layer in module.modules()
        if next(layer.parameters(recurse=False), None) is not None
    )


def patient_gradients(
    layers: Sequence[nn.Module], loss: Callable[[], Tensor], sizes: list[int], trained: set[int]
) -> list[Gradients] | None:
    """For the weights whose id is in `trained`. Patient by patient, the pass has `sizes` images.

    None if a layer ran other than once, or on something other than the pass's images.
    """
    inputs: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}
    outputs: dict[nn.Module, Tensor] = {}
    anchor = torch.zeros((), requires_grad=True)  # so that autograd runs though no weight asks

    def record(layer: nn.Module, given: tuple[Tensor], output: Tensor) -> Tensor:
        output = output if output.requires_grad else output + anchor
        inputs[layer].append(given[0].detach())
        output.register_hook(lambda gradient: outputs.__setitem__(layer, gradient))
        return output

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        loss().backward()
    for layer, seen in inputs.items():
        axes = 2 if isinstance(layer, nn.Linear) else 4
        if [(x.ndim, len(x)) for x in seen] != [(axes, sum(sizes))] or layer not in outputs:
            return None
    return [
        gradients
        for layer, (x,) in inputs.items()
        for gradients in _of_layer(layer, x, outputs[layer], sizes, trained)
    ]


def _of_layer(
    layer: Any, x: Tensor, g: Tensor, sizes: list[int], trained: set[int]
) -> Iterator[Gradients]:
    counts = torch.tensor(sizes, device=x.device)
    owner = torch.eye(len(sizes), device=x.device).repeat_interleave(counts, dim=1)
    if isinstance(layer, nn.Linear):
        x, g = x[..., None, None], g[..., None, None]
    if id(layer.bias) in trained:
        yield _formed(layer.bias, owner @ _over_positions(g))
    if id(layer.weight) not in trained:
        return
    if isinstance(layer, nn.BatchNorm2d):
        assert layer.running_mean is not None and layer.running_var is not None
        spread = (layer.running_var.float() + layer.eps).sqrt()
        products = _over_positions((x - layer.running_mean[:, None, None]).mul_(g))
        yield _formed(layer.weight, owner @ products / spread)
        return
    options = {
        k: getattr(layer, k)
        for k in ("stride", "padding", "dilation", "groups")
        if hasattr(layer, k)
    }
    shape = (*layer.weight.shape, 1, 1)[:4]

    def summed(x: Tensor, g: Tensor) -> Tensor:
        return torch.nn.grad.conv2d_weight(x, shape, g, **options).reshape(layer.weight.shape)

    plain = options.get("groups", 1) == 1 and options.get("dilation", (1, 1)) == (1, 1)
    if plain and max(sizes) * g[0, 0].numel() <= shape[0]:
        norms = _ghost_norms(_patches(x, shape, options), g.flatten(2).mT, sizes)
        yield Gradients(
            layer.weight,
            norms,
            lambda w: summed(x, g * (w @ owner).to(g.dtype)[:, None, None, None]),
        )
    else:
        each = [summed(*own) for own in zip(x.split(sizes), g.split(sizes), strict=True)]
        yield _formed(layer.weight, torch.stack(each).float())


def _over_positions(values: Tensor) -> Tensor:
    return values.sum(dim=(2, 3)).float()


def _formed(weight: Tensor, each: Tensor) -> Gradients:
    flat = each.flatten(1)
    norms = torch.linalg.vector_norm(flat, dim=1) ** 2
    return Gradients(weight, norms, lambda w: (w @ flat).view(weight.shape))


def _patches(x: Tensor, shape: tuple[int, ...], options: dict[str, Any]) -> Tensor:
    """Images by positions by the values under the kernel."""
    (top, left), (down, across) = options.get("padding", (0, 0)), options.get("stride", (1, 1))
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, left, left, top, top))
    windows = padded.unfold(1, shape[2], down).unfold(2, shape[3], across)
    return windows.permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(1, 2)


def _ghost_norms(patches: Tensor, g: Tensor, sizes: list[int]) -> Tensor:
    norms = []
    for own_patches, own_g in zip(patches.split(sizes), g.split(sizes), strict=True):
        a, b = own_patches.flatten(0, 1), own_g.flatten(0, 1)
        terms = (a @ a.T).float() * (b @ b.T).float()
        # Rounding in the Gram matrices must not pass a large gradient off as a small one.
        norms.append(terms.sum() + torch.finfo(a.dtype).eps * terms.abs().sum())
    return torch.stack(norms)
