"""Tracing a mass's outline as the best closed path around its centre, by dynamic programming."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, Point, blur_within, boundary

RAYS = 64
_STEPS = 48  # along a ray
_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS


def along_rays(image: Grey, origin: Point, radii: NDArray[Any]) -> Grey:
    """Samples with a row for each ray. `radii` is one row for all rays, or a row for each."""
    x, y = (
        at + radii * f(_ANGLES)[:, None] for at, f in zip(origin, (np.cos, np.sin), strict=True)
    )
    maps = x.astype(np.float32), y.astype(np.float32)
    return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def trace(image: Grey, tissue: Mask, origin: Point, reach: float) -> Mask:
    """The region within the path that best follows a fall in brightness."""
    radii = np.linspace(0.12, 1.15, _STEPS) * reach
    rays = along_rays(blur_within(image, tissue, reach / 32), origin, radii)
    fall = -np.gradient(rays, axis=1)
    # The root keeps one strong edge, such as the skin's, from outweighing a whole faint margin.
    gain = np.sign(fall) * np.sqrt(np.abs(fall)) * along_rays(tissue.astype("f4"), origin, radii)
    gain /= max(np.abs(gain).mean(), QUANTUM)
    inner, outer = np.median(rays[:, :4]), np.median(rays[:, -8:])
    contrast = max(inner - outer, rays.std(), QUANTUM)
    gain -= 2 * np.abs((rays - (outer + 0.4 * (inner - outer))) / contrast).clip(0, 1)
    radius = radii[_best_loop(gain)]
    points = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) * radius[:, None] + origin
    corners = np.rint(points * 16).astype(np.int32)
    return cv2.fillPoly(np.zeros(image.shape, np.uint8), [corners], [1], shift=4).view(np.bool_)


def refined(image: Grey, tissue: Mask, given: Mask) -> Mask:
    """A drawn mask as it is. A box says nothing of shape, so the mass is traced inside it."""
    edge = boundary(given)
    (x, y), (width, height), _ = cv2.minAreaRect(edge)
    if cv2.contourArea(edge) < 0.92 * width * height:
        return given
    return trace(image, tissue, (x, y), max(width, height, 4) / 2) & given


def _best_loop(gain: NDArray[Any]) -> NDArray[Any]:
    """A column for each row. Going round twice and keeping the middle turn closes the path."""
    columns = np.arange(gain.shape[1])
    jump = -0.35 * np.abs(columns - columns[:, None]) ** 1.5
    totals = [gain[0]]
    for row in np.vstack([gain[1:], gain]):
        totals.append((totals[-1] + jump).max(axis=1) + row)
    path = [totals.pop().argmax()]
    for total in reversed(totals):
        path.append((total + jump[path[-1]]).argmax())
    return np.roll(path[::-1][RAYS // 2 : RAYS // 2 + RAYS], RAYS // 2)
