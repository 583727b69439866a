"""A mass at a standard size, with the zones around its outline that features are averaged over."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import Grey, Mask, Point, blur_within

SIDE = 128


@dataclass(frozen=True)
class Mass:
    image: Grey
    tissue: Mask
    outline: Mask

    @cached_property
    def centre(self) -> Point:
        return _centroid(self.outline)

    @cached_property
    def bearing(self) -> Grey:
        """The direction from the centre to each pixel, in radians."""
        y, x = np.indices(self.image.shape, np.float32)
        return np.arctan2(y - self.centre[1], x - self.centre[0])

    @cached_property
    def zones(self) -> NDArray[Any]:
        """Pixel weights for the core, edge, halo and surround. They overlap, and each sums to 1."""
        inside = self.outline.view(np.uint8)
        outward, inward = (cv2.distanceTransform(x, cv2.DIST_L2, 5) for x in (1 - inside, inside))
        radius = float(np.sqrt(inside.sum() / np.pi))
        away = ((outward - inward.clip(max=SIDE)) / radius).clip(-0.6, 1.1).ravel()
        middle, width = np.array([[-0.6, 0, 0.45, 1.1], [0.25, 0.2, 0.25, 0.35]], np.float32)
        # The floors let a zone that lies outside the picture fall back on the tissue as a whole.
        weights = np.exp(-(((away - middle[:, None]) / width[:, None]) ** 2).clip(max=20))
        weights *= np.maximum(self.tissue.ravel(), np.float32(1e-12))
        return weights / weights.sum(axis=1, keepdims=True)

    def means(self, *maps: Grey) -> NDArray[Any]:
        """A row for each map, with its mean in each zone."""
        return (np.reshape(maps, (len(maps), -1)) @ self.zones.T).astype(np.float64)


def close_up(image: Grey, tissue: Mask, outline: Mask, view: float) -> Mass:
    """The square of side `view` around the outline, widened for a large mass, within the image."""
    side = round(max(view, 3 * np.sqrt(outline.sum() / np.pi)))
    left, top = (
        int(np.clip(round(at - side / 2), 0, max(0, limit - side)))
        for at, limit in zip(_centroid(outline), image.shape[::-1], strict=True)
    )
    cut = [x[top : top + side, left : left + side].astype("f4") for x in (image, tissue, outline)]
    zoom = SIDE / max(cut[0].shape)
    size = [max(1, round(length * zoom)) for length in cut[0].shape[::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    grey, lit, inside = (cv2.resize(x, size, interpolation=method) for x in cut)
    if not (lit > 0.99).all():
        # Air takes the level of the nearest tissue, or the skin line would pass for a margin.
        grey = np.where(lit > 0.99, grey, blur_within(grey, lit > 0.99, 6))
    return Mass(grey, lit > 0.99, inside >= inside.max() / 2)


def _centroid(mask: Mask) -> Point:
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
