"""Texture from local codes: LBP (Ojala et al. 2002) and LPQ (Ojansivu and Heikkilä 2008)."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, Row
from mammofed.client.imaging.texture import OUTSIDE, Levels, haralick

PATTERNS = 10
PHASE_WINDOW = 5
_TIE = QUANTUM / 20  # a response that is zero but for rounding must not set a bit by chance


def binary_patterns(image: Grey) -> Levels:
    """Rotation-invariant uniform patterns of eight neighbours on a circle of radius 1."""
    return cv2.LUT(_codes(image, _neighbour_kernels(), -_TIE), _uniform())


def lbp_glcm(image: Grey, area: Mask) -> Row:
    patterns = binary_patterns(image)
    patterns[~area] = OUTSIDE
    return haralick(patterns, PATTERNS)


def phase_codes(image: Grey) -> Levels:
    """The signs of four low Fourier frequencies in each window, after decorrelation."""
    return _codes(image, _phase_kernels(), _TIE)


def lpq(image: Grey, area: Mask) -> Row:
    """The histogram of phase codes, as roots of shares, scaled so that an even one is all ones."""
    counts = cv2.calcHist([phase_codes(image)], [0], area.view(np.uint8), [256], [0, 256]).ravel()
    return np.sqrt(256 * counts / counts.sum()) if counts.any() else np.full(256, np.nan)


def _codes(image: Grey, kernels: Iterable[NDArray[Any]], threshold: float) -> Levels:
    codes = np.zeros(image.shape, np.uint8)
    for kernel in kernels:
        codes += codes
        codes += (cv2.filter2D(image, -1, kernel) > threshold).view(np.uint8)
    return codes


@cache
def _neighbour_kernels() -> list[NDArray[Any]]:
    """Each gives one bilinearly interpolated neighbour minus the centre."""
    kernels = []
    for angle in np.arange(8) * np.pi / 4:
        at = np.round([[np.sin(angle)], [np.cos(angle)]], 9)
        kernel = np.outer(*np.maximum(1 - np.abs(np.arange(-1, 2) - at), 0))
        kernel[1, 1] -= 1
        kernels.append(kernel.astype(np.float32))
    return kernels


@cache
def _uniform() -> NDArray[Any]:
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    changes = (bits != np.roll(bits, 1, axis=1)).sum(axis=1)
    return np.where(changes <= 2, bits.sum(axis=1), PATTERNS - 1).astype(np.uint8)


@cache
def _phase_kernels() -> list[NDArray[Any]]:
    y, x = np.indices((PHASE_WINDOW, PHASE_WINDOW)).reshape(2, -1) - PHASE_WINDOW // 2
    waves = np.exp(-2j * np.pi / PHASE_WINDOW * np.array([x, y, x + y, x - y]))
    parts = np.concatenate([waves.real, waves.imag])
    # The paper's image model: pixels correlate as 0.9 to the power of their distance.
    covariance = parts @ 0.9 ** np.hypot(x - x[:, None], y - y[:, None]) @ parts.T
    # Symmetry ties some eigenvalues and leaves signs free. Fix both, or sites could disagree.
    nudge = 1 + 1e-4 * np.arange(8)
    axes = np.linalg.eigh(covariance * np.outer(nudge, nudge))[1].T
    axes *= np.sign(axes @ np.sqrt(np.arange(2, 10)))[:, None]
    kernels = (axes @ parts).reshape(8, PHASE_WINDOW, PHASE_WINDOW)
    return list((kernels / PHASE_WINDOW).astype(np.float32))
