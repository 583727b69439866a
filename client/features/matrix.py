"""The feature matrix of some samples, computed once and then found in the cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.batching import batches
from mammofed.client.intake.cache import Cache, cache_key
from mammofed.client.intake.records import Sample
from mammofed.common.model import Recipe
from mammofed.common.terminal import progress

VERSION = 1  # part of every cache key: raise it when a feature's value would change


def feature_matrix(
    samples: Sequence[Sample], recipe: Recipe, cache: Cache, backbone: Path | None
) -> NDArray[np.float32]:
    """One row for each of at least one sample. NaN marks a missing value."""
    assert recipe.features is not None
    prefix = cache_key(VERSION, recipe.model_dump_json())
    rows = {sample.key: cache.get(prefix + sample.key) or b"" for sample in samples}
    if missing := [key for key, row in rows.items() if not row]:
        with progress("Extracting features", len(missing)) as advance:
            for positions, images in batches(missing, cache, 32):
                blocks = [_family(n, images, recipe, backbone) for n in recipe.features.extract]
                computed = np.hstack(blocks, dtype=np.float32)
                fresh = {missing[p]: r.tobytes() for p, r in zip(positions, computed, strict=True)}
                cache.put((prefix + key, row) for key, row in fresh.items())
                rows.update(fresh)
                advance(len(positions))
    return np.stack([np.frombuffer(rows[sample.key], np.float32) for sample in samples])


def _family(name: str, images: NDArray[Any], recipe: Recipe, backbone: Path | None) -> Any:
    if name == "deep":
        from mammofed.common.nets.inference import deep_features

        assert recipe.architecture and backbone
        return deep_features(recipe.architecture, backbone, images)
    from mammofed.client.imaging.texture import glcm_features

    return np.stack([glcm_features(image) for image in images])
