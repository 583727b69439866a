"""Strands that radiate from a mass. Measured in the picture, since outlines smooth them away.

An orientation is held as a vector at twice its angle, so that opposite directions agree.
"""

import cv2
import numpy as np

from mammofed.client.imaging.arrays import QUANTUM, Grey, Row, blur, gradient
from mammofed.client.imaging.mass import Mass


def spiculation(mass: Mass) -> Row:
    ray = np.cos(2 * mass.bearing), np.sin(2 * mass.bearing)
    lines = [_lines(mass, ray, sigma) for sigma in (0.6, 1.2, 2.4)]
    return np.concatenate(lines + [_ridges(mass, ray, sigma) for sigma in (0.7, 1.4, 2.8, 5)])


def _lines(mass: Mass, ray: tuple[Grey, Grey], sigma: float) -> Row:
    """From the structure tensor of one band: texture along the rays, across them, and in all."""
    gx, gy = gradient(blur(mass.image, sigma) - blur(mass.image, 3 * sigma))
    a, b, energy = (
        blur(x, 1.5 * sigma + 1.5) for x in (gx * gx - gy * gy, 2 * gx * gy, gx * gx + gy * gy)
    )
    energy += QUANTUM**2
    along = -(a * ray[0] + b * ray[1]) / energy
    radial, circling = along.clip(min=0) ** 2, along.clip(max=0) ** 2
    return mass.means(radial, circling, np.hypot(a, b) / energy, np.log(energy)).ravel()


def _ridges(mass: Mass, ray: tuple[Grey, Grey], sigma: float) -> Row:
    """From the Hessian, which tells a bright strand from the dark gap between two."""
    smooth = blur(mass.image, sigma)
    xx, xy, yy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (1, 1), (0, 2)))
    a, convexity = (xx - yy) / 2, -(xx + yy) / 2
    strength = np.hypot(a, xy) + np.float32(QUANTUM)
    along = a * ray[0] + xy * ray[1]
    coherence = np.hypot(blur(a, 2 * sigma + 1), blur(xy, 2 * sigma + 1))
    bright = convexity.clip(min=0) * along / strength
    means = mass.means(along, bright, coherence, convexity, strength)
    return np.append(means[:-1] / means[-1], np.log(means[-1]))
