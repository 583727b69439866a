"""Samples as a predictor reads them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.batching import batches
from mammofed.client.features.matrix import feature_matrix
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.records import Sample
from mammofed.common import wire
from mammofed.common.model import Recipe
from mammofed.common.predictors.steps import Step, transform

_KEPT, _KEPT_BYTES = 64, 128 << 20


class SampleInputs:
    def __init__(
        self, samples: Sequence[Sample], recipe: Recipe, cache: Cache, backbone: Path | None
    ) -> None:
        self.samples, self.recipe, self.cache, self.backbone = samples, recipe, cache, backbone
        self._kept: dict[str, NDArray[Any]] = {}
        self._latest: tuple[tuple[Step, ...], NDArray[Any]] | None = None

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def raw(self) -> NDArray[Any]:
        return feature_matrix(self.samples, self.recipe, self.cache, self.backbone)

    def features(self, steps: tuple[Step, ...]) -> NDArray[Any]:
        """Round after round asks for the same steps, so the latest results are kept."""
        # Under differential privacy one query asks once for each patient: spare it the digest.
        if self._latest and [*map(id, self._latest[0])] == [*map(id, steps)]:
            return self._latest[1]
        key, kept = wire.digest(*steps), self._kept
        x = kept.pop(key, None)
        if x is None:
            x = transform(np.where(np.isinf(self.raw), np.nan, self.raw.astype(float)), steps)
        while len(kept) >= _KEPT or sum(old.nbytes for old in kept.values()) > _KEPT_BYTES:
            del kept[next(iter(kept))]
        kept[key], self._latest = x, (steps, x)
        return x

    def batches(
        self, size: int, seed: int | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        return batches([sample.key for sample in self.samples], self.cache, size, seed)
