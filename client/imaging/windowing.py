"""Intensity windows, sharpening and peripheral equalisation."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import Grey, Mask, blur_within, histogram, window


def histogram_window(image: Grey, tissue: Mask) -> Grey:
    """Give the whole range to the denser tissue: from the lower quartile to the brightest."""
    return window(image, *np.percentile(image[tissue], [25, 99.5]))


def mixture_window(image: Grey, tissue: Mask) -> Grey:
    """Fit fatty, mixed and dense tissue as three Gaussians, and show from fat's mean upwards."""
    means, deviations = gaussian_mixture(histogram(image, tissue, 256), 3)
    if means[-1] - means[0] < 1 / 255:
        return image
    return window(image, means[0], min(means[-1] + 2.5 * deviations[-1], 1))


def gaussian_mixture(counts: NDArray[Any], parts: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rising means, and their deviations, by EM on a histogram of levels from 0 to 1."""
    used = np.flatnonzero(counts)
    x, share = used / (len(counts) - 1), counts[used] / counts.sum()
    means = x[np.searchsorted(share.cumsum(), (np.arange(parts) + 0.5) / parts)]
    floor = 1 / (12 * len(counts) ** 2)  # the variance within one bin
    variances = np.full(parts, share @ (x - share @ x) ** 2 / parts + floor)
    weights = np.ones(parts)
    for _ in range(60):
        log = np.log(weights / np.sqrt(variances)) - (x[:, None] - means) ** 2 / (2 * variances)
        member = np.exp(log - log.max(axis=1, keepdims=True))
        member *= (share / member.sum(axis=1))[:, None]
        weights = member.sum(axis=0) + 1e-12
        means = x @ member / weights
        variances = (member * (x[:, None] - means) ** 2).sum(axis=0) / weights + floor
    order = means.argsort()
    return means[order], np.sqrt(variances[order])


def unsharp(image: Grey, tissue: Mask) -> Grey:
    return 2 * image - blur_within(image, tissue, 3)


def peripheral(image: Grey, tissue: Mask) -> Grey:
    """Lift the thinning rim of the breast to the level of its interior.

    The mean brightness at each distance from the skin stands for the thickness there.
    """
    # A blank strip or a removed muscle on the chest wall's side is no skin.
    solid = np.maximum.accumulate(tissue[:, ::-1], axis=1)[:, ::-1]
    if solid.all():
        return image
    depth = cv2.distanceTransform(solid.astype(np.uint8), cv2.DIST_L2, 5)
    rim = tissue & (depth <= max(2, 0.4 * depth.max(), depth[tissue].min()))
    ring = np.rint(depth[rim]).astype(np.intp)
    counts = np.bincount(ring)
    rings = np.flatnonzero(counts)
    profile = np.maximum.accumulate(np.bincount(ring, image[rim])[rings] / counts[rings])
    return image + np.interp(depth, rings, profile[-1] - profile)


def trex(image: Grey, tissue: Mask) -> Grey:
    """An approximation, since the vendor published no formula.

    It has the described effect: coarse contrast is halved, and detail and the skin line stand out.
    """
    coarse = blur_within(image, tissue, max(1, min(image.shape) / 24))
    return (coarse + image[tissue].mean()) / 2 + 2 * (image - coarse)
