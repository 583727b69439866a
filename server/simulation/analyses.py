"""What a simulation can say of a fitted model beyond the study's own figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Dataset
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.records import Sample
from mammofed.common import metrics
from mammofed.common.predictors import Predictor
from mammofed.common.settings import Settings
from mammofed.common.study import Study
from mammofed.common.tasks import CLASSES
from mammofed.server.results import SMALL
from mammofed.server.simulation.cohorts import Sites
from mammofed.server.simulation.hospitals import pooled
from mammofed.server.simulation.partitions import by_patient, class_of, highest_classes
from mammofed.server.simulation.scores import Scores

_TELLING = 0.6  # the AUC from which the site alone is said to tell the label


@dataclass(frozen=True)
class Bench:
    """The test patients of some sites, on which models are scored side by side."""

    dataset: Dataset
    rows: dict[str, NDArray[Any]]  # by site

    @classmethod
    def of(cls, study: Study, sites: Sites, cache: Cache) -> Self:
        tests = {n: [s for s in own if s.record.split == "test"] for n, own in sites.items()}
        ends = np.cumsum([len(own) for own in tests.values()])
        rows = dict(zip(tests, np.split(np.arange(ends[-1]), ends), strict=False))
        return cls(Dataset(study, pooled(tests), cache), rows)

    def score(self, model: Predictor, cut: float | None) -> Scores:
        return Scores.of(model, cut, self.dataset)


def subgroups(bench: Bench, scores: Scores) -> dict[str, Any]:
    """The figures by density and by scanner, where the test patients differ in them."""
    found = {}
    for key in {"density", "scanner"} - {bench.dataset.settings.task}:
        values = np.array([str(getattr(s.record, key) or "") for s in bench.dataset.inputs.samples])
        if len(names := sorted(set(values.tolist()) - {""})) > 1:
            found[key] = {name: scores.at(values == name).figures() for name in names}
    return dict(sorted(found.items()))


def external(bench: Bench, scores: Scores, sets: Sites, sites: Sites) -> dict[str, Any]:
    """The figures on all external sets together, and on each."""
    learned = {s.record.patient for own in sites.values() for s in own if s.record.split != "test"}
    fresh = np.array([s.record.patient not in learned for own in sets.values() for s in own])
    each = {name: scores.at(rows).figures() for name, rows in bench.rows.items()}
    found = {**scores.evaluation().figures, "sets": each}
    return found if fresh.all() else {**found, "without_shared_ids": scores.at(fresh).figures()}


def site_shortcut(bench: Bench, scores: Scores, sites: Sites) -> dict[str, Any]:
    """The test AUC of knowing only how common each class is in the site's training images."""
    settings, logits = bench.dataset.settings, np.zeros_like(scores.logits)
    within, pairs = 0.0, 0.0
    for name, rows in bench.rows.items():
        y = [class_of(s, settings) for s in sites[name] if s.record.split != "test"]
        logits[rows] = np.log(np.bincount(np.array(y, int), minlength=settings.classes) + 0.5)
        if len(set(scores.y[rows])) > 1:
            bins = metrics.tally(scores.logits[rows], scores.y[rows])[0]
            weight = float(bins.sum(axis=2).prod(axis=1).sum())
            within, pairs = within + weight * metrics.auc(bins), pairs + weight
    figures = replace(scores, logits=logits).evaluation().figures
    return {
        "auc": figures["auc"],
        "auc_ci": figures["auc_ci"],
        "warning": figures["auc"] >= _TELLING and figures["auc_ci"][0] > 0.5,
        "model_auc_within_sites": within / pairs if pairs else None,
    }


def site_cohort(samples: Sequence[Sample], settings: Settings) -> dict[str, Any]:
    """Patients by their highest class. One small class withholds all, lest subtraction give it."""
    classes = highest_classes(list(by_patient(samples).values()), settings)
    counts = np.bincount(classes, minlength=settings.classes).tolist()
    shown = dict(zip(CLASSES[settings.task], counts, strict=True))
    small = any(0 < count < SMALL for count in counts)
    return {"patients": len(classes), "images": len(samples), "classes": None if small else shown}
