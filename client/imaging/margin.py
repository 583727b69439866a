"""How sharply a mass ends, and which way the gradients around it point."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.arrays import QUANTUM, Grey, Row, blur, gradient
from mammofed.client.imaging.contour import along_rays
from mammofed.client.imaging.mass import SIDE, Mass

_ACROSS = 10  # pixels of a profile on each side of the outline


def margin(mass: Mass) -> Row:
    profiles = _profiles(mass, blur(mass.image, 1))
    fall = -np.diff(profiles, axis=1)
    usual = np.abs(fall).mean() + QUANTUM
    sharpness = fall[:, _ACROSS - 3 : _ACROSS + 3].max(axis=1) / usual
    step = (profiles[:, :7].mean(axis=1) - profiles[:, -7:].mean(axis=1)) / (_ACROSS * usual)
    return np.concatenate(
        [
            [acutance(profiles)],
            np.percentile([sharpness, step], [10, 50, 90], axis=1).T.ravel(),
            *(orientation(mass, sigma) for sigma in (1, 3)),
        ]
    )


def acutance(profiles: NDArray[Any]) -> float:
    """The root sum of squared steps along each profile, over the range of levels.

    It is averaged and not summed over the outline, so a perfect step gives 1 at any size.
    """
    steps = np.sqrt((np.diff(profiles, axis=1) ** 2).sum(axis=1))
    return float(steps.mean() / max(np.ptp(profiles), QUANTUM))


def orientation(mass: Mass, sigma: float) -> Row:
    """By zone: the cosine between gradient and centre, its square, and the share that crosses."""
    gx, gy = gradient(blur(mass.image, sigma))
    length = np.hypot(gx, gy) + np.float32(QUANTUM)
    cos, sin = np.cos(mass.bearing), np.sin(mass.bearing)
    inward = -(gx * cos + gy * sin) / length
    toward, radial, across, total = mass.means(inward, inward**2, abs(gx * sin - gy * cos), length)
    return np.concatenate([toward, radial, across / total])


def _profiles(mass: Mass, image: Grey) -> Grey:
    """Levels from inside to outside, a row for each ray from the centre."""
    reach = np.arange(0.5, SIDE)
    radius = along_rays(mass.outline.astype(np.float32), mass.centre, reach).sum(axis=1)
    return along_rays(image, mass.centre, radius[:, None] + np.arange(-_ACROSS, _ACROSS + 1))
