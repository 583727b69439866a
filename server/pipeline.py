"""A study from start to end: count, fit, choose the operating point, evaluate."""

import pkgutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mammofed.common import metrics
from mammofed.common.errors import UserError
from mammofed.common.model import Model, Recipe
from mammofed.common.predictors import Predictor
from mammofed.common.queries.evaluation import Count, Counts
from mammofed.common.queries.view import TRAIN
from mammofed.common.study import Study
from mammofed.common.tasks import CLASSES, SPLITS, Split
from mammofed.server.evaluation import Evaluation, choose_cut, evaluate, evaluate_sites
from mammofed.server.federation import Federation
from mammofed.server.trace import Trace

# Patients that each of two classes needs, over all sites together.
_ENOUGH: dict[Split, int] = {"train": 3, "test": 1}


class TooFewPatients(UserError):
    pass


@dataclass(frozen=True)
class Outcome:
    study: Study
    model: Model
    backbone: Path | None
    cut: float | None
    counts: dict[Split, Counts]
    evaluation: Evaluation
    sites: dict[str, Any]
    trace: Trace
    rounds: int
    seconds: float


def run_study(fed: Federation) -> Outcome:
    started, settings = time.monotonic(), fed.settings
    fed.open()
    counts = dict(zip(SPLITS, fed.sum_all([Count(view=TRAIN.on(s)) for s in SPLITS]), strict=True))
    _require_patients(fed, "test", counts["test"])
    predictor, cut = fit(fed)
    model = Model(
        method=settings.model,
        task=settings.task,
        recipe=Recipe.of(fed.study),
        threshold=None if cut is None else metrics.probability(cut),
        predictor=predictor,
    )
    evaluation, sites = evaluate(fed, predictor, cut), evaluate_sites(fed, predictor, cut)
    seconds = time.monotonic() - started
    return Outcome(
        fed.study,
        model,
        fed.backbone,
        cut,
        counts,
        evaluation,
        sites,
        fed.trace,
        fed.rounds,
        seconds,
    )


def fit(fed: Federation) -> tuple[Predictor, float | None]:
    """The study's model and its operating point. No test patient is asked about."""
    _require_patients(fed, "train", fed.sum(Count(view=TRAIN)))
    method = pkgutil.resolve_name(f"mammofed.server.methods.{fed.settings.method.fit}")
    predictor = method(fed, TRAIN)
    return predictor, choose_cut(fed, predictor)


def _require_patients(fed: Federation, split: Split, counts: Counts) -> None:
    found = counts.patients_by_class
    if (found >= _ENOUGH[split]).sum() < 2:
        names = CLASSES[fed.settings.task]
        listed = ", ".join(f"{n:.0f} {name}" for name, n in zip(names, found, strict=True))
        raise TooFewPatients(
            f"Too few patients for the {fed.settings.task} task: the {split} split has {listed},"
            f" and needs {_ENOUGH[split]} in each of two classes, so add patients or choose"
            " another task."
        )
