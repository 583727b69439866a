"""Wavelet enhancement of microcalcifications, and multiresolution texture."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, Row, blur, entropy

TEXTURE_LEVELS = 4


def bands(image: Grey, tissue: Mask, count: int) -> NDArray[Any]:
    """Details of the undecimated B3-spline (starlet) transform, finest first.

    Its bands are isotropic and add up to the image, so weighting them causes no blocking.
    """
    details = []
    inside = tissue.astype(np.float32)
    for level in range(count):
        kernel = np.zeros(4 * 2**level + 1, np.float32)
        kernel[:: 2**level] = np.array([1, 4, 6, 4, 1]) / 16
        total, weight = (cv2.sepFilter2D(x, -1, kernel, kernel) for x in (image * inside, inside))
        smooth = total / np.maximum(weight, 1e-6)
        details.append((image - smooth) * inside)
        image = smooth
    return np.array(details)


def calcifications(image: Grey, tissue: Mask, weights: Sequence[float]) -> Grey:
    """The image with each of its finest bands multiplied by a weight."""
    return image + np.tensordot(np.subtract(weights, 1), bands(image, tissue, len(weights)), 1)


def learn_weights(image: Grey, tissue: Mask, wanted: Grey, count: int) -> NDArray[Any]:
    """The weights whose weighted bands come closest to `wanted` in the least-squares sense."""
    return np.linalg.lstsq(bands(image, tissue, count)[:, tissue].T, wanted[tissue], rcond=1e-5)[0]


def calcifications_learned(image: Grey, tissue: Mask) -> Grey:
    """Learn the weights that best recover synthetic specks planted in this very picture.

    They suit its own noise and clutter, and need no annotation and no other patient.
    """
    seeds = np.random.default_rng(0).random(image.shape)
    specks = blur(seeds < 0.002, 0.7) + 2 * blur(seeds > 0.999, 1.2)
    specks *= 4 * bands(image, tissue, 2).sum(axis=0)[tissue].std() / max(specks.max(), 1e-6)
    weights = learn_weights(image + specks, tissue, specks, 4)
    # Least squares shrinks the weights where clutter is strong. Scale them to triple a speck.
    response = np.tensordot(weights, bands(specks, tissue, 4), 1)
    kept = (response * specks).sum() / max((specks * specks * tissue).sum(), QUANTUM**2)
    return calcifications(image, tissue, list(1 + 2 * weights / max(kept, 0.02)))


def multiresolution(image: Grey, area: Mask) -> Row:
    """At each level, finest first: the log deviation and the entropy of the three db2 details."""
    import pywt

    row = []
    for _ in range(TEXTURE_LEVELS):
        image, details = pywt.dwt2(image, "db2", "symmetric")
        size = image.shape[::-1]
        inside = cv2.resize(area.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
        energy = np.array([band[inside] for band in details], np.float64) ** 2 + QUANTUM**2
        spread = entropy(energy / energy.sum(axis=1, keepdims=True)) - np.log2(inside.sum())
        row += [np.log(energy.mean(axis=1)) / 2, spread]
    return np.concatenate(row)
