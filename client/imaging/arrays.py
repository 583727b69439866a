"""The array types of this package, and the few operations that most of its modules share."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[Any]  # float32, from 0 to 1
Mask = NDArray[np.bool_]
Row = NDArray[Any]
Point = tuple[float, float]  # x, y

QUANTUM = 1 / 65535  # one grey level of a picture: smaller differences are rounding


def blur(image: NDArray[Any], sigma: float) -> Grey:
    return cv2.GaussianBlur(image.astype(np.float32, copy=False), (0, 0), sigma)


def blur_within(image: Grey, mask: Mask, sigma: float) -> Grey:
    """A local mean of the pixels in `mask` alone, so that air does not darken the skin line."""
    return blur(image * mask, sigma) / np.maximum(blur(mask, sigma), 1e-6)


def gradient(image: Grey) -> tuple[Grey, Grey]:
    """The change per pixel along x and along y."""
    return (
        cv2.Scharr(image, cv2.CV_32F, 1, 0, scale=1 / 32),
        cv2.Scharr(image, cv2.CV_32F, 0, 1, scale=1 / 32),
    )


def histogram(image: Grey, mask: Mask, bins: int) -> NDArray[Any]:
    """Counts of the nearest of `bins` levels, which run evenly from 0 to 1."""
    return np.bincount(np.rint(image[mask] * (bins - 1)).astype(np.intp), minlength=bins)


def window(image: Grey, low: float, high: float) -> Grey:
    """Spread the levels from `low` to `high` over the whole range."""
    if high - low < QUANTUM:
        return image
    return ((image - float(low)) / float(high - low)).clip(0, 1)


def disc(radius: int) -> NDArray[Any]:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def boundary(mask: Mask) -> NDArray[Any]:
    """The outer edge of the mask's largest piece, as a chain of (x, y)."""
    chains, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(chains, key=cv2.contourArea)[:, 0]


def entropy(p: NDArray[Any]) -> NDArray[Any]:
    """In bits, along the last axis."""
    return -(p * np.log2(np.maximum(p, 1e-30))).sum(axis=-1)
