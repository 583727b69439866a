"""The Gaussian mechanism: bound each patient, add up, add noise."""

import logging
import os
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from randomgen import AESCounter

from mammofed.client.dataset import Rows

log = logging.getLogger(__name__)

# Contributions are cut a little short of the bound, which more than covers rounding in their sum.
_MARGIN = 1 - 1e-4
_GRID = 256  # cells to a deviation of noise
_CHUNK = 1 << 16


def generator() -> np.random.Generator:
    """AES in counter mode under a fresh key from the operating system. No seed can repeat it."""
    return np.random.Generator(AESCounter(key=secrets.randbits(128)))


def bounded_sum(answer: Callable[[Rows], NDArray[Any]], rows: Rows, clip: float) -> NDArray[Any]:
    """The sum of each patient's own answer, cut to the L2 norm `clip`.

    The answer over no rows sets the shape, and is where a malformed query fails. After that a
    patient whose answer fails or is not finite counts as zero: an error would tell of her.
    """
    total = np.zeros(answer(replace(rows, index=rows.index[:0])).shape)
    for patient in rows.by_patient():
        try:
            own = answer(patient).astype(np.float64).reshape(total.shape)
        except Exception as error:
            log.warning("A patient was left out of a private answer: %r", error)
            continue
        norm = float(np.linalg.norm(own))
        if np.isfinite(norm):
            total += own * (_MARGIN * clip / max(norm, clip))
    return total


def add_noise(values: NDArray[Any], deviation: float) -> None:
    """Add Gaussian noise to flat `values` in place, and round to a public grid.

    Which floating-point numbers a sampler can reach depends on the value that it is added to, and
    gives that value away (Mironov 2012). The grid is coarser than the sampler by some 40 bits, so
    the same cells can be reached whatever the value, and rounding costs no privacy.
    """
    cell = deviation / _GRID

    def fill(block: NDArray[Any]) -> None:
        random = generator()
        for start in range(0, block.size, _CHUNK):
            part = block[start : start + _CHUNK]
            noisy = random.standard_normal(part.size)
            noisy *= _GRID
            noisy += np.multiply(part, 1 / cell, dtype=np.float64)
            np.multiply(np.rint(noisy, out=noisy), cell, out=part, casting="same_kind")

    # Noise for a network's millions of weights would else take a third of a small step.
    blocks = np.array_split(values, min(os.cpu_count() or 1, 1 + values.size // (16 * _CHUNK)))
    with ThreadPoolExecutor(len(blocks)) as pool:
        list(pool.map(fill, blocks))
