"""Synthetic regions around a mass, over a wide range of looks."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIDE = 128
_Y, _X = np.indices((SIDE, SIDE), dtype=np.float32) - SIDE / 2


def region(random: Generator, malignant: bool) -> NDArray[Any]:
    """A benign mass tends to be round, sharp and faint; a malignant one dense and spiculated."""
    uniform = random.uniform
    x, y = _X - uniform(-8, 8), (_Y - uniform(-8, 8)) * uniform(1, 1.4)
    size, grain = uniform(16, 48), uniform(0, np.pi)
    ragged = uniform(0.08, 0.25) if malignant else uniform(0.02, 0.12)
    distance = np.hypot(x, y) / size + ragged * _fractal(random, uniform(1.6, 2.2))
    edge = uniform(0.08, 0.3) if malignant else uniform(0.02, 0.2)
    dome = np.sqrt(np.clip(1.3 - 0.8 * distance**2, 0.3, None))
    image = dome / (1 + np.exp((distance - 1) / edge))
    image *= uniform(1.5, 6) if malignant else uniform(0.3, 4)

    strands = np.zeros((SIDE, SIDE), np.float32)
    for _ in range(random.integers(0, 50) if malignant else 0):
        angle = uniform(0, 2 * np.pi)
        _line(strands, random, SIDE / 2 + size / 2 * _towards(angle), angle, size * uniform(0.7, 2))
    for _ in range(random.integers(0, 25)):
        _line(strands, random, uniform(0, SIDE, 2), grain + random.normal(0, 0.5), uniform(-90, 90))
    image += cv2.GaussianBlur(strands, (0, 0), uniform(0.7, 2)) * uniform(0.3, 1.5)
    image += _fractal(random, uniform(1.6, 2.2), grain, uniform(1, 2.5)) * uniform(0.5, 1.2)

    # The breast thins towards the skin, which may cross the region.
    across = np.tensordot(_towards(uniform(0, 2 * np.pi)), [_X, _Y], 1) / SIDE
    image += across * random.exponential(2.5)
    if random.random() < 0.15:
        image = (image + 12) / (1 + np.exp((uniform(-0.6, -0.25) - across) / uniform(0.02, 0.15)))
    image += _fractal(random, 0) * np.exp(uniform(-3.5, -1.2))
    return (image - image.min()) / np.ptp(image)


def _fractal(random: Generator, slope: float, grain: float = 0, stretch: float = 1) -> Any:
    """Noise whose amplitude falls with frequency to the power `slope`, drawn out along `grain`."""
    fy, fx = np.fft.fftfreq(2 * SIDE)[:, None], np.fft.rfftfreq(2 * SIDE)
    cos, sin = _towards(grain)
    frequency = np.hypot((fx * cos + fy * sin) * stretch, fy * cos - fx * sin) + 1 / SIDE
    spectrum = random.standard_normal((*frequency.shape, 2)).view(complex)[..., 0]
    noise = np.fft.irfft2(spectrum / frequency**slope)[:SIDE, :SIDE]
    return (noise - noise.mean()) / noise.std()


def _towards(angle: float) -> NDArray[Any]:
    return np.array([np.cos(angle), np.sin(angle)])


def _line(
    layer: NDArray[Any], random: Generator, start: NDArray[Any], angle: float, length: float
) -> None:
    steps = [_towards(turn) * length / 4 for turn in angle + random.normal(0, 0.15, 4).cumsum()]
    points = np.cumsum([start, *steps], axis=0).astype(np.int32)
    cv2.polylines(layer, [points], False, random.uniform(0.3, 1), int(random.integers(1, 3)))
