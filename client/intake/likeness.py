"""Recognising an image that was saved again: with another codec, bit depth or size.

A likeness is a small copy of the image. Its marks hash the places of its strongest fine detail
(min-hashing, Broder 1997), so that copies meet in a bucket and no image is compared with all.
"""

import zlib
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.breast import Breast

_SIDE, _DETAILS, _MARKS, _HASHES = 64, 48, 16, 3
_TOLERANCE = 10  # of 255, at every pixel of the likeness
# An odd multiplier permutes 32-bit words. These are fixed, since marks are stored.
_MULTIPLIERS = np.array([zlib.crc32(bytes([n])) | 1 for n in range(_MARKS * _HASHES)], np.uint32)


def likeness(small: NDArray[Any]) -> bytes:
    copy = cv2.resize(small, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return np.rint((copy - copy.min()) * (255 / (np.ptp(copy) or 1))).astype(np.uint8).tobytes()


def marks(small: NDArray[Any], breast: Breast | None) -> list[int]:
    detail = (cv2.GaussianBlur(small, (0, 0), 1.5) - cv2.GaussianBlur(small, (0, 0), 3))[::2, ::2]
    if breast:  # skin lines and labels are alike in different patients
        detail = (
            detail * cv2.erode(breast.mask, np.ones((21, 21), np.uint8), borderValue=0)[::2, ::2]
        )
    places = np.argpartition(-np.abs(detail).ravel(), _DETAILS)[:_DETAILS].astype(np.uint32)
    least = ((places[:, None] + np.uint32(1)) * _MULTIPLIERS).min(axis=0)
    return [zlib.crc32(band.tobytes()) for band in least.reshape(_MARKS, _HASHES)]


def alike(first: bytes, second: bytes) -> bool:
    a, b = (np.frombuffer(copy, np.uint8).astype(int) for copy in (first, second))
    return bool(np.abs(a - b).max() <= _TOLERANCE)
