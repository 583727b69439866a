"""Drawing a synthetic breast and its lesions, as X-ray attenuation from 0 (air) to about 1."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

HEIGHT, WIDTH = 512, 384
Kind = Literal["smooth mass", "coarse calcifications", "spiculated mass", "fine calcifications"]
BENIGN: tuple[Kind, ...] = ("smooth mass", "coarse calcifications")
MALIGNANT: tuple[Kind, ...] = ("spiculated mass", "fine calcifications")
_Y, _X = np.indices((HEIGHT, WIDTH), dtype=np.float32)


@dataclass(frozen=True)
class Lesion:
    kind: Kind
    radius: float  # pixels
    contrast: float
    depth: float  # from the chest wall (0) to the nipple (1), the same in both views


def breast(
    random: Generator, view: str, size: float, density: int, lesion: Lesion | None
) -> tuple[NDArray[Any], tuple[int, int, int, int] | None]:
    """The chest wall is on the left. Gives the lesion's box too."""
    oblique = view == "MLO"
    reach, middle = WIDTH * size * random.uniform(0.95, 1.02), HEIGHT * (0.56 if oblique else 0.5)
    half = HEIGHT * (0.2 + 0.28 * size)
    height = (_Y - middle - (0.08 * _X if oblique else 0)) / half
    if oblique:  # the outline runs up into the armpit
        height = np.where(height < 0, height * (0.5 + 0.9 * _X / reach), height)
    radius = (_X / reach) ** 2 + height**2
    nipple = np.hypot(_X - reach, height * half * 0.8) < 7
    thickness = np.maximum(np.clip(1 - radius, 0, 1) ** 0.3, 0.4 * nipple)

    gland = np.exp(-(((_X / reach - 0.5) / 0.36) ** 2) - (height / 0.62) ** 2)
    clumps = _noise(random, 40) + 0.7 * _noise(random, 16) + 0.5 * _noise(random, 7)
    tissue = 1 / (1 + np.exp(-(1.1 * clumps + 5 * gland - 5.6 + 0.9 * density)))
    strands = sum(np.exp(-((_noise(random, s, 2.5) / 0.14) ** 2)) for s in (12, 22))
    image = 0.34 + 0.24 * tissue + 0.028 * strands + 0.012 * _noise(random, 3)
    if oblique:
        muscle = 1 - _X / (reach * random.uniform(0.3, 0.42)) - _Y / (HEIGHT * 0.58)
        image += (0.62 + 0.1 * muscle - image) * 0.8 * np.clip(muscle * 25, 0, 1)
    box = None
    if lesion:
        x = reach * lesion.depth
        y = middle + half * random.uniform(-0.45, 0.45) * np.sqrt(1 - lesion.depth**2)
        image += lesion.contrast * _lesion(random, lesion, x, y)
        side = round(2 * lesion.radius)
        box = round(x - lesion.radius), round(y - lesion.radius), side, side
    return cv2.GaussianBlur((image * thickness).astype(np.float32), (0, 0), 0.6), box


def _noise(random: Generator, scale: float, stretch: float = 1) -> NDArray[Any]:
    """Smooth noise with features of about `scale` pixels, drawn out towards the nipple."""
    shape = int(HEIGHT / scale) + 2, int(WIDTH / scale / stretch) + 2
    coarse = random.standard_normal(shape, dtype=np.float32)
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def _lesion(random: Generator, lesion: Lesion, x: float, y: float) -> NDArray[Any]:
    layer, radius = np.zeros((HEIGHT, WIDTH), np.float32), lesion.radius

    def point(angle: float, distance: float) -> tuple[int, int]:
        return round(x + distance * np.cos(angle)), round(y + distance * np.sin(angle))

    if lesion.kind == "smooth mass":
        axes = round(radius), round(radius * random.uniform(0.7, 1))
        cv2.ellipse(layer, point(0, 0), axes, random.uniform(0, 180), 0, 360, 1, -1)
        return cv2.GaussianBlur(layer, (0, 0), 1.6)
    if lesion.kind == "spiculated mass":
        for angle in random.uniform(0, 2 * np.pi, random.integers(16, 28)):
            length = radius * random.uniform(1.3, 2.5)
            spike = [point(angle - 1.5, 3), point(angle, length), point(angle + 1.5, 3)]
            cv2.fillConvexPoly(layer, np.array(spike, np.int32), random.uniform(0.5, 0.9))
        core = np.hypot(_X - x, _Y - y) / radius + 0.15 * _noise(random, 6)
        return cv2.GaussianBlur(np.maximum(layer, np.clip(2.6 - 2.4 * core, 0, 1.1)), (0, 0), 0.8)
    fine = lesion.kind == "fine calcifications"
    for _ in range(random.integers(16, 30) if fine else random.integers(2, 5)):
        centre = point(random.uniform(0, 2 * np.pi), radius * np.sqrt(random.random()))
        cv2.circle(layer, centre, 1 if fine else 3, random.uniform(1.3, 2.2), -1)
    return layer
