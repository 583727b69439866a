"""Class activation maps, drawn over the images that they were made from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.breast import resized
from mammofed.client.imaging.preparation import Placement
from mammofed.client.intake import index
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.decoding import decode
from mammofed.client.intake.pictures import read_file
from mammofed.client.intake.previews import preview_names
from mammofed.client.intake.records import Sample
from mammofed.common.nets.activation import activation_map
from mammofed.common.predictors.network import Network
from mammofed.common.storage import write_atomically
from mammofed.common.terminal import track

_OPACITY = 0.5  # where the map is strongest


def write_maps(
    network: Network, samples: Sequence[Sample], scores: Sequence[float], cache: Cache, folder: Path
) -> None:
    """One PNG a sample, at its image's own size. An exam is drawn over its four tiled views."""
    rows = zip(samples, scores, preview_names(samples), strict=True)
    for sample, score, name in track(rows, "Drawing maps", len(samples)):
        picture, stored = cache.picture(sample.key).pixels, index.stored(sample.key, cache)
        heat = activation_map(network, picture, 1 if network.classes == 2 else round(score) - 1)
        if isinstance(stored, str):
            image = picture
        else:
            image = decode(read_file(sample.record.file))
            heat = on_source(heat, stored.placement, image.shape)
        write_atomically(folder / name, cv2.imencode(".png", _overlaid(image, heat))[1].tobytes())


def on_source(heat: NDArray[Any], place: Placement, shape: tuple[int, ...]) -> NDArray[Any]:
    """The inverse of `place.apply`, with zero where the picture shows nothing of the source."""
    rows, columns = shape
    size = max(1, round(place.height * rows)), max(1, round(place.width * columns))
    part = resized(cv2.flip(heat, 1) if place.mirrored else heat, *size)
    shift = np.array([[1, 0, round(place.left * columns)], [0, 1, round(place.top * rows)]], float)
    return cv2.warpAffine(part, shift, (columns, rows), flags=cv2.INTER_NEAREST)


def _overlaid(image: NDArray[Any], heat: NDArray[Any]) -> NDArray[Any]:
    grey = cv2.normalize(image, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    colours = cv2.applyColorMap(np.rint(heat * 255).astype(np.uint8), cv2.COLORMAP_AUTUMN)
    opacity = _OPACITY * heat
    return cv2.blendLinear(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), colours, 1 - opacity, opacity)
