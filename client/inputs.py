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
from mammofed.common.predictors.steps import Step


class SampleInputs:
    def __init__(
        self, samples: Sequence[Sample], recipe: Recipe, cache: Cache, backbone: Path | None
    ) -> None:
        self.samples, self.recipe, self.cache, self.backbone = samples, recipe, cache, backbone
        self._latest: tuple[str, NDArray[Any]] | None = None

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def raw(self) -> NDArray[Any]:
        return feature_matrix(self.samples, self.recipe, self.cache, self.backbone)

    def features(self, steps: tuple[Step, ...]) -> NDArray[Any]:
        """Round after round asks for the same steps, so the latest result is kept."""
        key = wire.digest(*steps)
        if self._latest is None or self._latest[0] != key:
            x = self.raw.astype(np.float64)
            for step in steps:
                x = step.apply(x)
            self._latest = key, x
        return self._latest[1]

    def batches(
        self, size: int, seed: int | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        return batches([sample.key for sample in self.samples], self.cache, size, seed)
