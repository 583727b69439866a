"""Texture from grey-level co-occurrence (Haralick et al. 1973) and runs (Galloway 1975)."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, Row, entropy

Levels = NDArray[Any]  # uint8, with OUTSIDE where a pixel takes no part

LEVELS = 32
OUTSIDE = 255
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))  # rows down, columns right


def quantise(image: Grey, area: Mask) -> Levels:
    """Levels over the area's mean ± 3 deviations, so that exposure and gain do not matter."""
    mean, deviation = (v.item() for v in cv2.meanStdDev(image, mask=area.view(np.uint8)))
    gain = LEVELS / (6 * max(deviation, QUANTUM))
    levels = ((image - mean) * gain + LEVELS / 2).clip(0, LEVELS - 1).astype(np.uint8)
    levels[~area] = OUTSIDE
    return levels


def cooccurrence(levels: Levels, count: int, down: int, right: int) -> NDArray[Any]:
    """Counts of pairs, with the pixel's level as the row and its neighbour's as the column."""
    height, width = levels.shape
    pixels = levels[: height - down, max(0, -right) : width - max(0, right)]
    neighbours = levels[down:, max(0, right) : width - max(0, -right)]
    if not pixels.size:
        return np.zeros((count, count), np.float32)
    return cv2.calcHist([pixels, neighbours], [0, 1], None, [count, count], [0, count, 0, count])


def haralick(levels: Levels, count: int = LEVELS) -> Row:
    """The 14 features of the symmetric matrix at distance 1, averaged over the directions."""
    p = np.array([cooccurrence(levels, count, *step) for step in DIRECTIONS], np.float64)
    p = p[p.any(axis=(1, 2))]
    if not len(p):
        return np.full(14, np.nan)
    p = (p + p.transpose(0, 2, 1)) / (2 * p.sum(axis=(1, 2), keepdims=True))
    cells, margin = p.reshape(len(p), -1), p.sum(axis=2)
    sums, differences = (
        np.bincount(index[: cells.size], cells.ravel(), len(p) * 2 * count).reshape(len(p), -1)
        for index in _diagonals(count)
    )
    k = np.arange(2.0 * count)
    sum_average, contrast = sums @ k, differences @ k**2
    sum_variance = sums @ k**2 - sum_average**2
    variance = (sum_variance + contrast) / 4
    joint, single = entropy(cells), entropy(margin)
    # Haralick's HXY1 and HXY2 both equal twice the entropy of the margin.
    information = np.maximum(2 * single - joint, 0)
    # His matrix Q is similar to the square of this symmetric one.
    scale = 1 / np.sqrt(np.maximum(margin, 1e-30))
    roots = np.abs(np.linalg.eigvalsh(p * scale[:, :, None] * scale[:, None, :]))
    features = [
        (cells * cells).sum(axis=1),
        contrast,
        1 - contrast / np.maximum(2 * variance, 1e-12),
        variance,
        differences @ (1 / (1 + k**2)),
        sum_average,
        sum_variance,
        entropy(sums),
        joint,
        contrast - (differences @ k) ** 2,
        entropy(differences),
        -information / np.maximum(single, 1e-12),
        np.sqrt(1 - np.exp(-2 * information)),
        np.sort(roots)[:, -2],
    ]
    return np.array(features).mean(axis=1)


@cache
def _diagonals(count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each cell of the stacked matrices, its bin in the sums i + j and in |i - j|."""
    direction, i, j = np.indices((len(DIRECTIONS), count, count)).reshape(3, -1)
    return 2 * count * direction + i + j, 2 * count * direction + np.abs(i - j)


def runs(levels: Levels, down: int, right: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The level and the length of every run in one direction."""
    framed = cv2.copyMakeBorder(levels, 1, 2, 0, 2, cv2.BORDER_CONSTANT, value=[OUTSIDE]).ravel()
    # Laid out in rows of one step's length, every line of the direction becomes part of a column.
    step = down * (levels.shape[1] + 2) + right
    line = framed[: len(framed) // step * step].reshape(-1, step).T.ravel()
    starts = np.flatnonzero(line[1:] != line[:-1]) + 1
    level = line[starts[:-1]]
    inside = level != OUTSIDE
    return level[inside], (starts[1:] - starts[:-1])[inside]


def galloway(levels: Levels) -> Row:
    """The five run features, averaged over the directions.

    The nonuniformities are divided by the number of runs, so that they do not grow with the area.
    """
    features = []
    for step in DIRECTIONS:
        level, length = runs(levels, *step)
        if not len(level):
            return np.full(5, np.nan)
        by_level, by_length = np.bincount(level) / len(level), np.bincount(length)[1:] / len(level)
        j = np.arange(1.0, len(by_length) + 1)
        emphases = by_length @ j**-2, by_length @ j**2
        features.append(
            [*emphases, by_level @ by_level, by_length @ by_length, 1 / (by_length @ j)]
        )
    row = np.mean(features, axis=0)
    row[1] = np.log(row[1])
    return row
