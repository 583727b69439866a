"""The shape of an outline. The first three measures follow Rangayyan et al. (2000)."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import Mask, Row, boundary

Polygon = NDArray[Any]


def shape(outline: Mask) -> Row:
    """All NaN for a line of pixels. The size is the outline's share of its picture."""
    chain = boundary(outline)
    # The tolerance removes the staircase of the pixel grid, which would count as concavities.
    tolerance = max(1.2, 0.03 * np.sqrt(cv2.contourArea(chain) / np.pi))
    corners = cv2.approxPolyDP(chain, tolerance, closed=True)[:, 0]
    if (area := cv2.contourArea(corners)) < 1:
        return np.full(8, np.nan)
    y, x = np.nonzero(outline)
    narrow, wide = np.linalg.eigvalsh(np.cov(x, y))
    radii = np.hypot(chain[:, 0] - x.mean(), chain[:, 1] - y.mean())
    return np.array(
        [
            1 - 4 * np.pi * area / cv2.arcLength(corners, closed=True) ** 2,
            spiculation_index(corners),
            fractional_concavity(corners),
            fractal_dimension(chain),
            area / cv2.contourArea(cv2.convexHull(corners)),
            1 - np.sqrt(max(narrow, 0) / wide),
            radii.std() / radii.mean(),
            np.log(outline.mean()),
        ]
    )


def spiculation_index(corners: Polygon) -> float:
    """The mean of 1 + cos(tip angle) over the spicules, weighted by their lengths.

    A spicule runs from one concave corner to the next, and its tip is its narrowest corner.
    """
    lengths, turns = _sides(corners)
    valleys = np.flatnonzero(turns < 0)
    spicule = np.searchsorted(valleys, np.arange(len(turns)), "right") % max(len(valleys), 1)
    tips = np.zeros(spicule.max() + 1)
    np.maximum.at(tips, spicule, turns)
    return float((1 - np.cos(tips[spicule])) @ lengths / lengths.sum())


def fractional_concavity(corners: Polygon) -> float:
    """The share of the perimeter that is concave. Each corner owns half of its two sides."""
    lengths, turns = _sides(corners)
    return float(((lengths + np.roll(lengths, 1)) / 2)[turns < 0].sum() / lengths.sum())


def fractal_dimension(chain: Polygon) -> float:
    """Minkowski's: the area within r of a curve grows as r to the power of 2 - D."""
    radii = np.array([1, 2, 3, 4, 6]) * max(1, np.ptp(chain, axis=0).max() / 64)
    room = int(radii[-1]) + 2
    x, y = (chain - chain.min(axis=0) + room).T
    away = np.ones((y.max() + room + 1, x.max() + room + 1), np.uint8)
    away[y, x] = 0
    distance = cv2.distanceTransform(away, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # Pixels count in part, and the curve's own width of one pixel adds a half to each radius.
    areas = [(radius + 1 - distance).clip(0, 1).sum() for radius in radii]
    return float(2 - np.polyfit(np.log(radii + 0.5), np.log(areas), 1)[0])


def _sides(corners: Polygon) -> tuple[NDArray[Any], NDArray[Any]]:
    """The length of the side after each corner, and the turn at it: positive where convex."""
    sides = (np.roll(corners, -1, axis=0) - corners) @ [1, 1j]
    turns = np.angle(sides * np.roll(sides, 1).conj())
    return np.abs(sides), turns * np.sign(cv2.contourArea(corners, oriented=True))
