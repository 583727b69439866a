"""Noise filters: low-pass, Wiener, and Bayesian estimation of wavelet coefficients."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, blur, blur_within


def low_pass(image: Grey, tissue: Mask) -> Grey:
    return blur_within(image, tissue, 1)


def noise_level(image: Grey, tissue: Mask) -> float:
    """The deviation of white noise, from the response to Immerkær's (1996) kernel."""
    second = np.array([1, -2, 1], np.float32)
    response = cv2.sepFilter2D(image, -1, second, second)
    return max(float(np.abs(response[tissue]).mean() * np.sqrt(np.pi / 2) / 6), QUANTUM)


def wiener(image: Grey, tissue: Mask) -> Grey:
    """G / (1 + noise spectrum / signal spectrum): the Wiener filter where there is no blur.

    The cosine transform is the Fourier transform of the mirrored image, which has no false edges.
    """
    from scipy.fft import dctn, idctn

    noise = noise_level(image, tissue) ** 2 * tissue.mean()
    spectrum = dctn(image, norm="ortho")
    signal = np.maximum(blur(spectrum**2, 3) - noise, 0)
    gain = signal / (signal + noise)
    gain[0, 0] = 1
    return idctn(spectrum * gain, norm="ortho")


def bayesian_wavelet(image: Grey, tissue: Mask) -> Grey:
    """Replace each coefficient by its posterior mean (Simoncelli and Adelson 1996)."""
    import pywt

    noise = noise_level(image, tissue)
    depth = min(3, pywt.dwtn_max_level(image.shape, "sym4"))
    coarse, *levels = pywt.wavedec2(image, "sym4", level=depth)
    levels = [tuple(posterior_mean(band, noise) for band in level) for level in levels]
    return pywt.waverec2([coarse, *levels], "sym4")[: image.shape[0], : image.shape[1]]


def posterior_mean(observed: NDArray[Any], noise: float) -> NDArray[Any]:
    """Under Gaussian noise and a generalised Laplacian prior with the band's own moments."""
    from scipy.special import gammaln

    y = observed.astype(np.float64) / noise
    # Air gives coefficients of exactly zero, which hold neither signal nor noise.
    live = y[np.abs(y) > 1e-3]
    variance = np.mean(live**2) - 1 if live.size else 0
    if variance < 0.01:
        return np.zeros_like(observed)
    kurtosis = (np.mean(live**4) - 6 * variance - 3) / variance**2
    powers = np.linspace(2, 0.4, 33)
    kurtoses = np.exp(gammaln(1 / powers) + gammaln(5 / powers) - 2 * gammaln(3 / powers))
    power = np.interp(kurtosis, kurtoses, powers)
    scale = np.sqrt(variance * np.exp(gammaln(1 / power) - gammaln(3 / power)))
    x, grid = np.linspace(-18, 18, 721), np.linspace(-12, 12, 97)
    log = -((grid[:, None] - x) ** 2) / 2 - np.abs(x / scale) ** power
    posterior = np.exp(log - log.max(axis=1, keepdims=True))
    shrinkage = grid - posterior @ x / posterior.sum(axis=1)
    return ((y - np.interp(y, grid, shrinkage)) * noise).astype(observed.dtype)
