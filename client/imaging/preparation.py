"""From decoded pixels to a picture of the recipe's size."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.picture import Picture
from mammofed.common.settings.images import Images

VERSION = 1  # part of every cache key: raise it when a prepared picture would change
_AIR = 0.06


def prepare(
    pixels: NDArray[Any], box: tuple[float, float, float, float] | None, recipe: Images
) -> Picture:
    height = width = recipe.region_size
    if box:
        x, y, w, h = map(round, box)
        pixels = pixels[max(0, y - h // 4) : y + h + h // 4, max(0, x - w // 4) : x + w + w // 4]
    elif recipe.unit == "image" and min(pixels.shape) >= 256 and np.mean(pixels < _AIR) > 0.1:
        pixels, (height, width) = _breast(pixels), recipe.whole_size
    method = cv2.INTER_AREA if pixels.shape[0] > height else cv2.INTER_LINEAR
    resized = cv2.resize(pixels, (width, height), interpolation=method)
    return Picture(np.rint(resized.clip(0, 1) * 65535).astype(np.uint16))


def _breast(pixels: NDArray[Any]) -> NDArray[Any]:
    _, regions, stats, _ = cv2.connectedComponentsWithStats((pixels > _AIR).astype(np.uint8))
    largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    x, y, width, height = stats[largest, :4]
    breast = (pixels * (regions == largest))[y : y + height, x : x + width]
    left, right = np.array_split(breast, 2, axis=1)
    return breast if left.mean() >= right.mean() else breast[:, ::-1]
