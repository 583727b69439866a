"""A site's local training in one round."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mammofed.common.nets.architectures import frozen, thawed
from mammofed.common.nets.augmentation import augment
from mammofed.common.nets.device import as_input, autocast, device
from mammofed.common.predictors.inputs import Inputs
from mammofed.common.predictors.network import Network
from mammofed.common.settings.network import Training


def learning_rate(training: Training, round_: int) -> float:
    """A linear rise over the first sixth of the rounds, times a cosine fall."""
    done = (round_ + 0.5) / training.rounds
    return training.learning_rate * min(1, 6 * done) * (1 + math.cos(math.pi * done)) / 2


def train(
    network: Network, inputs: Inputs, y: NDArray[Any], training: Training, round_: int, seed: int
) -> tuple[Network, float]:
    """The network after the round's epochs, and its mean loss on the way."""
    module = thawed(network).train()
    optimiser = torch.optim.AdamW(module.parameters(), learning_rate(training, round_), fused=True)
    random = np.random.default_rng([seed, round_])
    torch.manual_seed(random.integers(2**63))
    total = torch.zeros((), device=device())
    for _ in range(training.epochs):
        for positions, images in inputs.batches(training.batch_size, int(random.integers(2**63))):
            if len(positions) == 1:  # BatchNorm needs two rows
                positions, images = positions.repeat(2), images.repeat(2, axis=0)
            x, target = augment(as_input(images)), torch.from_numpy(y[positions]).to(device())
            with autocast():
                loss = torch.nn.functional.cross_entropy(module(x), target)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            total += loss.detach() * len(positions)
    mean_loss = total.item() / max(1, training.epochs * len(inputs))
    return frozen(module, network.architecture, network.classes), mean_loss
