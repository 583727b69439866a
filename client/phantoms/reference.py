"""Numbered synthetic pictures, the same at every site."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mammofed.client.imaging.picture import Picture
from mammofed.client.intake.cache import Cache, cache_key, packed
from mammofed.client.intake.records import Record, Sample
from mammofed.client.phantoms.anatomy import BENIGN, MALIGNANT, Lesion, breast
from mammofed.client.phantoms.regions import region
from mammofed.common.settings.images import Images

VERSION = 1  # part of every cache key: raise it when a picture would change


def synthetic_samples(
    numbers: Iterable[int], whole: bool, recipe: Images, cache: Cache
) -> list[Sample]:
    """One patient for each number, with her picture in the cache. Odd numbers are malignant."""
    height, width = recipe.whole_size if whole else (recipe.region_size,) * 2
    samples = []
    for number in numbers:
        key, malignant = cache_key("synthetic", VERSION, number, whole, height, width), number % 2
        if cache.get(key) is None:
            image = (_whole if whole else region)(np.random.default_rng(number), bool(malignant))
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
            cache.put([(key, packed(Picture((image.clip(0, 1) * 65535).astype(np.uint16))))])
        name = f"synthetic-{number}"
        record = Record(name, Path(), patient=name, label="malignant" if malignant else "benign")
        samples.append(Sample(record, key))
    return samples


def _whole(random: Generator, malignant: bool) -> NDArray[Any]:
    kind = (MALIGNANT if malignant else BENIGN)[random.random() < 0.25]
    lesion = Lesion(kind, *random.uniform([10, 0.08, 0.3], [30, 0.3, 0.72]))
    view, size = random.choice(["CC", "MLO"]), random.uniform(0.66, 0.92)
    image, _ = breast(random, view, size, int(random.integers(1, 5)), lesion)
    x, y, width, height = cv2.boundingRect((image > 0.02).astype(np.uint8))
    image = image[y : y + height, x : x + width].clip(0) ** random.uniform(0.7, 1.6)
    image += random.uniform(0, 0.02) * np.sqrt(image) * random.standard_normal(image.shape)
    return image / image.max()
