"""Altered copies of a picture. They are fixed, so a picture always gives the same features."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mammofed.client.imaging.picture import Picture

# Each copy as (turn in degrees, zoom, shift as a share of the side, whether upside down).
_COPIES: dict[str, list[tuple[float, float, float, bool]]] = {
    "flip": [(0, 1, 0, True)],
    "rotate": [(15, 1, 0, False), (-15, 1, 0, False)],
    "jitter": [(0, 1, 0.04, False), (0, 1, -0.04, False)],
    "scale": [(0, 1.12, 0, False), (0, 1 / 1.12, 0, False)],
}


def copies(picture: Picture, names: Sequence[str]) -> Iterator[Picture]:
    """The picture itself, then its copies. A flip keeps the chest wall on the left."""
    yield picture
    height, width = picture.pixels.shape
    for turn, zoom, shift, flip in (copy for name in sorted(names) for copy in _COPIES[name]):
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), turn, zoom)
        matrix[:, 2] += np.rint(shift * np.array([width, height]))
        if flip:
            matrix[1] = [0, 0, height - 1] - matrix[1]
        pixels = cv2.warpAffine(
            picture.pixels, matrix, (width, height), borderMode=cv2.BORDER_REFLECT_101
        )
        lesion = picture.lesion
        if lesion is not None:
            lesion = cv2.warpAffine(lesion.astype(np.float32), matrix, (width, height)) > 0.5
        yield Picture(pixels.astype(np.uint16, copy=False), lesion)
