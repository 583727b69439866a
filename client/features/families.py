"""The families that are measured on one picture, by name."""

from collections.abc import Callable

import numpy as np

from mammofed.client.features.scene import Scene
from mammofed.client.imaging import comparison, intensity, patterns, texture, wavelets
from mammofed.client.imaging.arrays import Row
from mammofed.client.imaging.margin import margin
from mammofed.client.imaging.shape import shape
from mammofed.client.imaging.spiculation import spiculation
from mammofed.common.settings.columns import COLUMNS

SIGNATURE = "signature"  # no family of its own: the comparisons are made from it


def _missing(family: str) -> Row:
    return np.full(len(COLUMNS[family]), np.nan)


MEASURED: dict[str, Callable[[Scene], Row]] = {
    "glcm": lambda s: texture.haralick(texture.quantise(s.image, s.area)),
    "glrlm": lambda s: texture.galloway(texture.quantise(s.image, s.area)),
    "lbp-glcm": lambda s: patterns.lbp_glcm(s.image, s.area),
    "lpq": lambda s: patterns.lpq(s.image, s.area),
    "wavelet": lambda s: wavelets.multiresolution(s.image, s.area),
    "intensity": lambda s: intensity.intensity(s.image, s.area),
    "context": lambda s: intensity.context(s.mass) if s.mass else _missing("context"),
    "margin": lambda s: margin(s.mass) if s.mass else _missing("margin"),
    "spiculation": lambda s: spiculation(s.mass) if s.mass else _missing("spiculation"),
    "shape": lambda s: _missing("shape") if s.outline is None else shape(s.outline),
    SIGNATURE: lambda s: comparison.signature(s.image, s.tissue, s.outline),
}
