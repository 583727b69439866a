"""Texture from grey-level co-occurrence (Haralick et al. 1973)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEVELS = 32


def glcm_features(pixels: NDArray[np.uint16]) -> NDArray[Any]:
    q = (pixels >> 11).astype(np.intp)
    pairs = [
        (q[:, :-1], q[:, 1:]),
        (q[:-1], q[1:]),
        (q[:-1, :-1], q[1:, 1:]),
        (q[:-1, 1:], q[1:, :-1]),
    ]
    counts = sum(np.bincount((a * LEVELS + b).ravel(), minlength=LEVELS**2) for a, b in pairs)
    p = np.reshape(counts, (LEVELS, LEVELS))
    p = (p + p.T) / (2 * p.sum())
    i, j = np.indices(p.shape)
    mean = (p * i).sum()
    variance = (p * (i - mean) ** 2).sum()
    return np.array(
        [
            (p**2).sum(),
            (p * (i - j) ** 2).sum(),
            (p * (i - mean) * (j - mean)).sum() / max(variance, 1e-12),
            variance,
            (p / (1 + (i - j) ** 2)).sum(),
            mean,
            -(p[p > 0] * np.log2(p[p > 0])).sum(),
        ]
    )
