"""Finding a lesion by its brightness: FCMRG (Sadad et al. 2018) and Otsu's threshold."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, blur_within, disc, histogram, window

CLUSTERS = 4


def fuzzy_c_means(
    values: NDArray[Any], counts: NDArray[Any], clusters: int, tolerance: float = 1e-5
) -> NDArray[Any]:
    """Rising cluster centres for fuzziness 2. Equal pixels share one term of the objective."""
    values, counts = values[counts > 0], counts[counts > 0]
    # The objective has local minima, so it is descended from even levels and from even quantiles.
    shares = (np.arange(clusters) + 0.5) / clusters
    quantiles = values[np.searchsorted(counts.cumsum(), shares * counts.sum())]
    even = values[0] + shares * np.ptp(values)
    centres = np.array([even, 0.99 * quantiles + 0.01 * even])
    for _ in range(300):
        closeness = 1 / ((values - centres[:, :, None]) ** 2 + 1e-18)
        total = closeness.sum(axis=1, keepdims=True)
        weight = (closeness / total) ** 2 * counts
        before, centres = centres, weight @ values / weight.sum(axis=2)
        if np.abs(centres - before).max() < tolerance:
            break
    return np.sort(centres[(counts / total).sum(axis=(1, 2)).argmin()])


def fcmrg_steps(image: Grey, tissue: Mask, prior: Grey) -> dict[str, Mask]:
    """The brightest fuzzy cluster, its likeliest piece after opening, and that piece grown."""
    smooth = _levelled(image, tissue)
    centres = fuzzy_c_means(np.linspace(0, 1, 256), histogram(smooth, tissue, 256), CLUSTERS)
    # In one dimension, the highest membership passes from one cluster to the next half way.
    cluster = tissue & (smooth > centres[-2:].mean() + QUANTUM)
    core = _likeliest(_opened(cluster, tissue), prior)
    return {
        "brightest cluster": cluster,
        "morphology": core,
        "region growing": _grown(smooth, tissue, core, centres[-2]),
    }


def otsu_steps(image: Grey, tissue: Mask, prior: Grey) -> dict[str, Mask]:
    levels = np.rint(_levelled(image, tissue) * 255).astype(np.uint8)
    threshold = cv2.threshold(levels[tissue], 0, 255, cv2.THRESH_OTSU)[0]
    above = tissue & (levels > max(threshold, levels[tissue].min()))
    return {"threshold": above, "morphology": _likeliest(_opened(above, tissue), prior)}


def _levelled(image: Grey, tissue: Mask) -> Grey:
    """Smoothed, less the best plane. A breast thickens inwards by more than a mass adds."""
    smooth = blur_within(image, tissue, 1.5)
    y, x = np.nonzero(tissue)
    plane = np.array([x - x.mean(), y - y.mean()])
    slope = np.linalg.lstsq(plane @ plane.T, plane @ smooth[tissue])[0]
    smooth[tissue] -= slope @ plane
    # Percentiles, so that a marker or a calcification cannot take a cluster for itself.
    return window(smooth, *np.percentile(smooth[tissue], [1, 99])).clip(0, 1)


def _opened(mask: Mask, tissue: Mask) -> Mask:
    radius = int(np.clip(np.sqrt(tissue.sum()) / 40, 1, 8))
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(radius)).view(np.bool_)


def _likeliest(mask: Mask, prior: Grey) -> Mask:
    """The connected piece that holds most of the prior, with its holes filled."""
    count, pieces = cv2.connectedComponents(mask.view(np.uint8))
    if count == 1:
        return mask
    piece = pieces == 1 + np.bincount(pieces[mask], prior[mask])[1:].argmax()
    outlines, _ = cv2.findContours(piece.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(piece.view(np.uint8), outlines, -1, [1], cv2.FILLED).view(np.bool_)


def _grown(image: Grey, tissue: Mask, core: Mask, floor: float) -> Mask:
    """Add neighbours brighter than `floor`, ring by ring, for up to half the core's radius."""
    allowed: NDArray[Any] = (core | (tissue & (image > floor))).view(np.uint8)
    region: NDArray[Any] = core.view(np.uint8)
    for step in range(round(np.sqrt(core.sum() / np.pi) / 2)):
        # Crosses and squares in turn grow an octagon, which is nearly round.
        region = cv2.dilate(region, disc(1) if step % 2 else np.ones((3, 3), np.uint8)) & allowed
    return _likeliest(region.view(np.bool_), image)
