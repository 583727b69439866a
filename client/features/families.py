"""The families that are measured on one picture, by name."""

from collections.abc import Callable

from mammofed.client.features.scene import Scene
from mammofed.client.imaging import patterns, texture
from mammofed.client.imaging.arrays import Row

MEASURED: dict[str, Callable[[Scene], Row]] = {
    "glcm": lambda s: texture.haralick(texture.quantise(s.image, s.area)),
    "glrlm": lambda s: texture.galloway(texture.quantise(s.image, s.area)),
    "lbp-glcm": lambda s: patterns.lbp_glcm(s.image, s.area),
    "lpq": lambda s: patterns.lpq(s.image, s.area),
}
