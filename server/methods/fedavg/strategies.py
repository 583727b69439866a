"""From the sites' updates to the coordinator's step."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.queries.training import Train, Update, clip, drift
from mammofed.common.settings import Settings
from mammofed.server.federation import Federation

Vector = NDArray[Any]
_DECAY = 0.99  # of the second moment, as in Reddi et al. (2021)
_FLOOR = 0.1  # their tau, in units of a typical change
_TRIMMED = 0.2  # of the sites at each end, and at least one
_CHUNK = 1 << 18
_SECOND_MOMENTS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "fedadam": lambda old, square: old - (1 - _DECAY) * (old - square),
    "fedyogi": lambda old, square: old - (1 - _DECAY) * square * np.sign(old - square),
}


def gather(fed: Federation, query: Train) -> Update:
    training = fed.settings.training
    if training.aggregate == "mean":
        update = fed.sum(query)
    else:
        parts = [own for own in fed.each(query).values() if own.change.any() or own.loss]
        middle = (len(parts) - 1) // 2
        cut = middle if training.aggregate == "median" else max(1, int(_TRIMMED * len(parts)))
        change = trimmed_mean([own.change for own in parts], min(cut, middle))
        loss = float(np.median([own.loss for own in parts]))
        update = Update(loss, change, np.sum([own.bins for own in parts], axis=0))
    if not fed.settings.private:
        # A mean of clipped updates passes unchanged, so this binds only a site that did not clip.
        clip(update.change, query.model, training.clip)
    return update


def trimmed_mean(changes: list[Vector], cut: int) -> Vector:
    """For each weight, the mean without the `cut` lowest and highest sites (Yin et al. 2018)."""
    result = np.empty_like(changes[0])
    for start in range(0, len(result), _CHUNK):
        ordered = np.sort([change[start : start + _CHUNK] for change in changes], axis=0)
        result[start : start + _CHUNK] = ordered[cut : len(changes) - cut].mean(axis=0)
    return result


def server_step(
    settings: Settings, change: Vector, statistics: NDArray[np.bool_], moments: tuple[Vector, ...]
) -> tuple[Vector, tuple[Vector, ...]]:
    """The step, and the moments for the next. BatchNorm's `statistics` take the plain average."""
    training, beta = settings.training, settings.training.momentum
    strategy = training.strategy or ("fedavg" if settings.private else "fedavgm")
    step = np.where(statistics, 0, change)
    if strategy == "fedavgm":  # Hsu et al. (2019)
        if settings.private:  # the step size suits the noise, which momentum must not multiply
            step *= 1 - beta
        if moments:
            step += beta * moments[0]
        moments = (step,)
    elif strategy in _SECOND_MOMENTS:
        private = drift(settings.privacy) / training.rounds**0.5
        typical = private if settings.private else training.learning_rate
        first, second = moments or (0, np.full_like(step, (_FLOOR * typical) ** 2))
        moments = beta * first + (1 - beta) * step, _SECOND_MOMENTS[strategy](second, step**2)
        step = typical * moments[0] / (np.sqrt(moments[1]) + _FLOOR * typical)
    step = step * training.server_rate
    np.copyto(step, change, where=statistics)
    return step, moments
