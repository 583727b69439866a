"""Cached pictures in batches, without holding a cohort in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.intake.cache import Cache


def batches(
    keys: Sequence[str], cache: Cache, size: int, seed: int | None = None
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Positions in `keys` with their stacked pixels. Regions and whole breasts come apart."""
    count = len(keys)
    order = np.arange(count) if seed is None else np.random.default_rng(seed).permutation(count)
    # Even batches, so that no step is taken on a remainder of two or three images.
    size = -(-count // max(1, -(-count // size)))
    waiting: dict[tuple[int, ...], dict[int, NDArray[Any]]] = defaultdict(dict)
    for position in order:
        pixels = cache.picture(keys[position]).pixels
        waiting[pixels.shape][position] = pixels
        if len(waiting[pixels.shape]) == size:
            yield _stacked(waiting.pop(pixels.shape))
    yield from map(_stacked, waiting.values())


def _stacked(group: dict[int, NDArray[Any]]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.array(list(group)), np.stack(list(group.values()))
