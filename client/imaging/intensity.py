"""Statistics of the grey levels in an area, and in the zones around a mass."""

import numpy as np

from mammofed.client.imaging.arrays import QUANTUM, Grey, Mask, Row, entropy, histogram
from mammofed.client.imaging.mass import Mass


def intensity(image: Grey, area: Mask) -> Row:
    values = image[area].astype(np.float64)
    deviation = max(values.std(), QUANTUM)
    z = (values - values.mean()) / deviation
    square = z * z
    moments = np.log(deviation), np.mean(square * z), np.log(max(np.mean(square * square), 1))
    bits = entropy(histogram(image, area, 256) / len(values))
    return np.array([values.mean(), *moments, bits, *np.percentile(values, [5, 50, 95])])


def context(mass: Mass) -> Row:
    """Mean, spread and skew by zone, then each zone's contrast with the next one out."""
    mean = mass.means(mass.image)[0]
    offset = mass.image.ravel() - mean[:, None]
    weighted = mass.zones * offset * offset
    deviation = np.sqrt(weighted.sum(axis=1)) + QUANTUM
    skewness = np.arcsinh((weighted * offset).sum(axis=1) / deviation**3)
    contrast = -np.diff(mean) / np.hypot(deviation[:-1], deviation[1:])
    return np.concatenate([mean, np.log(deviation), skewness, np.arcsinh(contrast)])
