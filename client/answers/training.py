"""A round of local training, with or without differential privacy."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client import privacy
from mammofed.client.dataset import Rows
from mammofed.common.predictors.network import Network
from mammofed.common.privacy import plan, steps_per_round
from mammofed.common.queries.training import Train

# The noise that a private study leaves in each trained weight, at a step_size of one.
_DRIFT = 0.03


def train(query: Train, rows: Rows) -> NDArray[Any]:
    from mammofed.common.nets import training

    settings = rows.dataset.settings
    trained, loss = training.train(
        query.model, rows, rows.y, settings.training, query.round, settings.seed
    )
    return _answer(query, trained, loss, share=len(rows) / query.rows)


def train_privately(query: Train, rows: Rows) -> NDArray[Any]:
    """DP-SGD. The answer depends on the patients only through the noisy sums of its steps."""
    from mammofed.common.nets.private_training import Patient, PrivateTrainer

    settings, sites = rows.dataset.settings, len(rows.dataset.study.roster)
    steps = plan(settings).training
    assert steps is not None
    balance = np.array(query.balance or [1] * rows.classes)
    patients = [Patient(own, own.y, float(balance[own.y].max())) for own in rows.by_patient()]
    random = privacy.generator()
    add_noise = partial(privacy.add_noise, deviation=steps.noise, random=random)
    rate = settings.privacy.step_size * _DRIFT / (steps.noise * (steps.steps / sites) ** 0.5)
    trainer = PrivateTrainer(query.model, settings.privacy.layers)
    for _ in range(steps_per_round(settings)):
        drawn = np.flatnonzero(random.random(len(patients)) < steps.sample_rate)
        trainer.step((patients[n] for n in drawn), add_noise, rate)
    # A larger site has summed more gradients, so equal shares already weigh the sites by size.
    return _answer(query, trainer.network(), loss=0, share=1 / sites)


def _answer(query: Train, trained: Network, loss: float, share: float) -> NDArray[Any]:
    answer = np.concatenate([[1, loss], trained.flat() - query.model.flat()], dtype=np.float32)
    answer *= share
    return answer
