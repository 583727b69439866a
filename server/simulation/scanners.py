"""Simulated scanners. Their pictures are cached under new keys, so every model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.intake.cache import Cache, cache_key, packed
from mammofed.client.intake.records import Sample
from mammofed.common.terminal import track

VERSION = 1  # part of every cache key: raise it when a picture would change
_WHITE = 65535


@dataclass(frozen=True)
class Scanner:
    gamma: float = 1  # of the contrast curve
    noise: float = 0  # deviation at white, as a share of the range
    resolution: float = 1  # share of the pixels along a side that it resolves
    inverted: bool = False

    @property
    def name(self) -> str:
        return (
            f"simulated: gamma {self.gamma:g}, noise {self.noise:.1%},"
            f" resolution {self.resolution:.0%}"
        )


def scanner_of(place: int, strength: float) -> Scanner:
    """The scanner of the site at `place`. It ignores the seed, so that runs share features."""
    # Multiples of these irrationals spread any number of points evenly over the unit cube.
    contrast, noise, blur = (0.25 + place * np.array([0.5497, 0.6710, 0.8192])) % 1
    return Scanner(
        gamma=round(float(2 ** (strength * (2 * contrast - 1))), 2),
        noise=round(float(0.04 * strength * noise), 3),
        resolution=round(float(2.5 ** (-strength * blur)), 2),
    )


def scanned(samples: Sequence[Sample], scanner: Scanner, cache: Cache) -> list[Sample]:
    made = []
    for sample in track(samples, "Simulating a scanner", len(samples)):
        key = cache_key("scanner", VERSION, scanner, sample.key)
        if key not in cache:
            picture = cache.picture(sample.key)
            pixels = _rescanned(picture.pixels, scanner, np.random.default_rng(int(key, 16)))
            cache.put([(key, packed(replace(picture, pixels=pixels)))])
        made.append(Sample(sample.record, key))
    return made


def _rescanned(
    pixels: NDArray[np.uint16], scanner: Scanner, random: np.random.Generator
) -> NDArray[np.uint16]:
    height, width = pixels.shape
    coarse = max(2, round(width * scanner.resolution)), max(2, round(height * scanner.resolution))
    image: NDArray[Any] = pixels.astype(np.float32) / _WHITE
    image = cv2.resize(image, coarse, interpolation=cv2.INTER_AREA)
    image = cv2.resize(image, (width, height)).clip(0, 1) ** scanner.gamma
    # Quantum noise grows with the root of the signal.
    image += scanner.noise * np.sqrt(image) * random.standard_normal(image.shape, np.float32)
    image = 1 - image if scanner.inverted else image
    # Air stays at zero, which is how later steps find the breast.
    return np.where(pixels > 0, np.rint(image * _WHITE).clip(1, _WHITE), 0).astype(np.uint16)
