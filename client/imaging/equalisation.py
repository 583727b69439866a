"""Histogram equalisation and its brightness-preserving variants. Only tissue is counted."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import Grey, Mask, histogram

Counts = NDArray[Any]

BINS = 256
_LEVELS = np.arange(BINS)


def transfer(
    counts: Counts,
    cuts: Sequence[int] = (),
    plateau: Callable[[Counts], Any] | None = None,
    outputs: Sequence[float] | None = None,
) -> NDArray[Any]:
    """Split the histogram after each cut, clip each part at its plateau, and equalise it.

    A part keeps its own range of levels, unless `outputs` gives the bounds of new ones.
    """
    used = np.flatnonzero(counts)
    bounds = [used[0], *(min(cut, used[-1]) + 1 for cut in cuts), used[-1] + 1]
    table = _LEVELS.astype(float)
    for number, (start, stop) in enumerate(pairwise(bounds)):
        part = counts[start:stop]
        if part.any():
            part = np.minimum(part, plateau(part)) if plateau else part
            low, high = outputs[number : number + 2] if outputs else (start, stop - 1)
            table[start:stop] = low + (high - low) * part.cumsum() / part.sum()
    return table


def plain(counts: Counts) -> NDArray[Any]:
    return transfer(counts)


def bi_histogram(counts: Counts) -> NDArray[Any]:
    return transfer(counts, [_mean(counts)])


def dualistic(counts: Counts) -> NDArray[Any]:
    return transfer(counts, [_quantile(counts, 0.5)])


def clipped_bi_histogram(counts: Counts) -> NDArray[Any]:
    """Each half is clipped at its mean count."""
    return transfer(counts, [_mean(counts)], np.mean)


def quadrant_plateau(counts: Counts) -> NDArray[Any]:
    """Quartiles, clipped at their mean counts. Each half is stretched away from the median."""
    first, lower, median, upper, last = (_quantile(counts, q) for q in (1e-9, 0.25, 0.5, 0.75, 1))
    outputs = [
        0,
        median * (lower - first) / max(median - first, 1),
        median,
        median + (BINS - 1 - median) * (upper - median) / max(last - median, 1),
        BINS - 1,
    ]
    return transfer(counts, [lower, median, upper], np.mean, outputs)


def median_mean(counts: Counts) -> NDArray[Any]:
    """Split at the mean and at each half's mean, and clipped at the median occupied count."""
    mean = _mean(counts)
    lower, upper = _mean(counts * (mean >= _LEVELS)), _mean(counts * (mean < _LEVELS))
    return transfer(counts, [lower, mean, max(mean, upper)], lambda part: np.median(part[part > 0]))


def minimum_brightness_error(counts: Counts) -> NDArray[Any]:
    """The bi-histogram whose cut, of all there are, changes the mean brightness least."""
    tables = (transfer(counts, [cut]) for cut in np.flatnonzero(counts).tolist())
    return min(tables, key=lambda table: _brightness_error(counts, table))


def golden_section(counts: Counts) -> NDArray[Any]:
    """A linear stretch to the full range on either side of the level that keeps the mean."""
    from scipy.optimize import minimize_scalar

    first, last = np.flatnonzero(counts)[[0, -1]]

    def stretch(position: float) -> NDArray[Any]:
        # The search is unbounded, and tanh keeps the level between the darkest and the brightest.
        level = first + (last - first) * (1 + np.tanh(position)) / 2
        return np.interp(_LEVELS, [first, level, last], [0, level, BINS - 1])

    def error(position: float) -> float:
        return _brightness_error(counts, stretch(position))

    best = min(np.linspace(-4, 4, 17), key=error)
    if error(best) < min(error(best - 0.5), error(best + 0.5)):
        best = minimize_scalar(error, (best - 0.5, best, best + 0.5), method="golden", tol=1e-3).x
    return stretch(best)


def equalised(method: Callable[[Counts], NDArray[Any]], image: Grey, tissue: Mask) -> Grey:
    """Apply a method's table, interpolated so that a 16-bit picture keeps its depth."""
    counts = histogram(image, tissue, BINS)
    used = np.flatnonzero(counts)
    if len(used) < 2:
        return image
    return np.interp(image * (BINS - 1), used, method(counts)[used] / (BINS - 1))


def clahe(image: Grey, tissue: Mask) -> Grey:
    """Contrast-limited adaptive equalisation, on up to 8 by 8 tiles of at least 32 pixels."""
    height, width = (int(np.clip(side // 32, 1, 8)) for side in image.shape)
    # OpenCV's 16-bit form has far more bins than a tile has pixels, which defeats the limit.
    levels = np.rint(np.where(tissue, image, image[tissue].mean()) * 255).astype(np.uint8)
    return cv2.createCLAHE(2.0, (width, height)).apply(levels) / np.float32(255)


def _mean(counts: Counts) -> int:
    return int(counts @ _LEVELS / max(counts.sum(), 1))


def _quantile(counts: Counts, share: float) -> int:
    return int(np.searchsorted(counts.cumsum(), share * counts.sum()))


def _brightness_error(counts: Counts, table: NDArray[Any]) -> float:
    return abs(counts @ (table - _LEVELS)) / counts.sum()
