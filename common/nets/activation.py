"""Where in a picture a network finds its evidence (Grad-CAM, Selvaraju et al. 2017)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mammofed.common.errors import UserError
from mammofed.common.nets.architectures import for_inference
from mammofed.common.nets.device import as_input, autocast
from mammofed.common.nets.inference import views_of
from mammofed.common.predictors.network import Network

# Evidence is in log odds. Scaling a weaker map up to its own peak would show noise as a finding.
_FAINT = 2.0


def activation_map(network: Network, picture: NDArray[Any], target: int) -> NDArray[np.float32]:
    """The evidence for class `target` against the others, from 0 to 1, at the picture's size."""
    module: Any = for_inference(network)
    config = getattr(module, "pretrained_cfg", {"fixed_input_size": True})
    x, views = as_input(picture[None]), views_of(picture[None], network.views)
    with torch.no_grad(), autocast():
        turned = torch.cat([view.apply(x) for view in views])
        features = None if config.get("fixed_input_size") else module.forward_features(turned)
    if features is None or features.ndim != 4 or features.shape[1] != module.num_features:
        raise UserError(
            f"{network.architecture} is no convolutional timm network, so it has no activation"
            " maps: leave out --maps."
        )
    features = features.float().requires_grad_()
    logits = module.forward_head(features)
    lead = (logits[:, target] - logits.mean(dim=1)) * network.classes / (network.classes - 1)
    (slopes,) = torch.autograd.grad(lead.sum(), features)
    maps = (slopes.sum(dim=(2, 3), keepdim=True) * features.detach()).sum(dim=1, keepdim=True)
    maps = torch.nn.functional.interpolate(maps, turned.shape[2:], mode="bicubic")
    heat = torch.cat([view.undo(own[None]) for view, own in zip(views, maps, strict=True)])
    heat = heat.mean(dim=(0, 1)).relu()
    return (heat / heat.max().clamp(min=_FAINT)).cpu().numpy()
