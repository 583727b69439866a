"""A site's snapshot of its cohort for one study, and the rows that a query selects from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.batching import batches
from mammofed.client.inputs import SampleInputs
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.records import Sample
from mammofed.common.backbones import backbone_path
from mammofed.common.model import Recipe
from mammofed.common.predictors.steps import Step
from mammofed.common.queries.view import View
from mammofed.common.study import Study
from mammofed.common.tasks import target


class Dataset:
    def __init__(self, study: Study, samples: Sequence[Sample], cache: Cache) -> None:
        """`samples` come from `splits.labelled_cohort`."""
        self.study, self.settings = study, study.settings
        backbone = backbone_path(cache.folder, study.backbone) if study.backbone else None
        self.inputs = SampleInputs(samples, Recipe.of(study), cache, backbone)
        records = [sample.record for sample in samples]
        self.y = np.array([target(self.settings.task, r.label, r.density) for r in records], int)
        self.split = np.array([record.split for record in records])
        ids = [str(record.patient) for record in records]
        self.patients, self.patient = np.unique(ids, return_inverse=True)

    def rows(self, view: View) -> "Rows":
        return Rows(self, view, np.flatnonzero(self.split == view.split))


@dataclass(frozen=True)
class Rows:
    """Some of a dataset's rows. A patient's rows are all in, or all out."""

    dataset: Dataset
    view: View
    index: NDArray[Any]

    def __len__(self) -> int:
        return len(self.index)

    @property
    def classes(self) -> int:
        return self.dataset.settings.classes

    @property
    def y(self) -> NDArray[Any]:
        return self.dataset.y[self.index]

    @property
    def patient(self) -> NDArray[Any]:
        return self.dataset.patient[self.index]

    def features(self, steps: tuple[Step, ...]) -> NDArray[Any]:
        return self.dataset.inputs.features(steps)[self.index]

    def batches(
        self, size: int, seed: int | None = None
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        inputs = self.dataset.inputs
        return batches([inputs.samples[i].key for i in self.index], inputs.cache, size, seed)

    def by_patient(self) -> list["Rows"]:
        order = np.argsort(self.patient, kind="stable")
        starts = np.unique(self.patient[order], return_index=True)[1]
        return [replace(self, index=part) for part in np.split(self.index[order], starts)[1:]]
