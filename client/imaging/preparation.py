"""From decoded pixels to a picture of the recipe's size."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.breast import Breast, pectoral_muscle, resized
from mammofed.client.imaging.picture import Picture
from mammofed.common.settings.images import Images

VERSION = 4  # part of every cache key: raise it when a prepared picture would change
_MAX_STRETCH = 1.5  # of one axis against the other, in filling the frame with the breast
_HEADROOM = 1.15  # above nearly all tissue, so that calcifications keep their contrast


class Placement(NamedTuple):
    """The part of the source that a picture shows, in shares of the source's width and height."""

    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1
    mirrored: bool = False

    def apply(self, source: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """Move anything drawn on the source, at any scale, to where the picture has it."""
        rows, columns = source.shape
        x, y = round(self.left * columns), round(self.top * rows)
        width, height = max(1, round(self.width * columns)), max(1, round(self.height * rows))
        part = source[max(y, 0) : y + height, max(x, 0) : x + width]
        above, before = max(-y, 0), max(-x, 0)
        below, after = height - above - part.shape[0], width - before - part.shape[1]
        part = cv2.copyMakeBorder(part, above, below, before, after, cv2.BORDER_CONSTANT, value=0)
        return resized(cv2.flip(part, 1) if self.mirrored else part, *shape)


def region(pixels: NDArray[Any], recipe: Images) -> Picture:
    """A ready-cut region keeps every pixel, scaled from its darkest to its brightest."""
    square = resized(pixels.astype(np.float32), recipe.region_size, recipe.region_size)
    return Picture(_scaled(square, square.min(), square.max()))


def whole(
    pixels: NDArray[Any], breast: Breast, recipe: Images, oblique: bool
) -> tuple[Picture, Placement]:
    """The breast alone, cropped, with its chest wall on the left and its air at zero."""
    place = _around_breast(breast, pixels.shape, recipe.whole_size)
    inside = place.apply(breast.mask * np.uint8(255), recipe.whole_size) > 127
    tissue = (place.apply(pixels, recipe.whole_size) - np.float32(breast.air)) * inside
    bright = _HEADROOM * np.percentile(tissue[::2, ::2][inside[::2, ::2]], 99.5)
    picture = _scaled(tissue, 0, bright)
    if oblique and recipe.pectoral == "remove":
        picture[pectoral_muscle(picture)] = 0
    return Picture(picture), place


def lesion(
    pixels: NDArray[Any], outline: NDArray[np.uint8], mirrored: bool, recipe: Images
) -> tuple[Picture, Placement]:
    """A square around the nonzero part of `outline`, moved in where it would leave the film."""
    rows, columns = pixels.shape
    x, y, width, height = cv2.boundingRect(outline)
    side = min(max(round(recipe.context * max(width, height)), 8), rows, columns)
    left = min(max(x + (width - side) // 2, 0), columns - side)
    top = min(max(y + (height - side) // 2, 0), rows - side)
    place = Placement(left / columns, top / rows, side / columns, side / rows, mirrored)
    shape = recipe.region_size, recipe.region_size
    share = place.apply(cv2.compare(outline, 0, cv2.CMP_GT), shape)  # type: ignore[call-overload]
    cut = region(place.apply(pixels, (side, side)), recipe)
    return Picture(cut.pixels, share > share.max() // 2), place


def tissue_box(breast: Breast, shape: tuple[int, ...], seed: int) -> tuple[int, int, int, int]:
    """A lesion-sized box well inside a normal breast, the same whenever `seed` is."""
    random = np.random.default_rng(seed)
    depth = cv2.distanceTransform(np.pad(breast.mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    deep = np.argwhere(depth >= 0.7 * depth.max())
    y, x = (deep[random.integers(len(deep))] + 0.5) * shape / depth.shape
    side = max(2, round(max(shape) * np.exp(random.uniform(np.log(0.04), np.log(0.16)))))
    return round(x - side / 2), round(y - side / 2), side, side


def box_outline(box: tuple[float, float, float, float], shape: tuple[int, ...]) -> NDArray[Any]:
    x, y, width, height = box
    top, bottom, left, right = (max(0, round(v)) for v in (y, y + height, x, x + width))
    outline = np.zeros(shape, np.uint8)
    outline[top:bottom, left:right] = 255
    return outline


def tiled(views: list[Picture | None], recipe: Images) -> Picture:
    """Four views in two rows. A missing view is air."""
    tiles = [view.pixels if view else np.zeros(recipe.whole_size, np.uint16) for view in views]
    return Picture(np.block([tiles[:2], tiles[2:]]))


def _around_breast(breast: Breast, source: tuple[int, ...], frame: tuple[int, int]) -> Placement:
    """The breast's bounding box, widened into the air where the frame would distort it too much."""
    left, top, width, height = (v / len(breast.mask) for v in cv2.boundingRect(breast.mask))
    stretch = (frame[1] / (width * source[1])) / (frame[0] / (height * source[0]))
    wider = width * max(1, stretch / _MAX_STRETCH)
    taller = height * max(1, 1 / stretch / _MAX_STRETCH)
    left -= wider - width if breast.mirrored else 0
    return Placement(left, top - (taller - height) / 2, wider, taller, breast.mirrored)


def _scaled(pixels: NDArray[Any], low: float, high: float) -> NDArray[np.uint16]:
    scale = np.float32(65535 / max(high - low, 1e-3))
    return np.rint(((pixels - np.float32(low)) * scale).clip(0, 65535)).astype(np.uint16)
