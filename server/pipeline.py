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
from mammofed.common.queries.evaluation import Counts
from mammofed.common.queries.view import TRAIN
from mammofed.common.study import Study
from mammofed.common.tasks import CLASSES, SPLITS, Split
from mammofed.server.budget import counts
from mammofed.server.evaluation import Evaluation, choose_cut, evaluate, evaluate_sites
from mammofed.server.federation import Federation
from mammofed.server.private_evaluation import evaluate_privately, private_cut, survey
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
    found = {split: counts(fed, split) for split in SPLITS}
    require_patients(fed, "test")
    if settings.private:
        predictor = _train(fed)
        cut, evaluation = evaluate_privately(fed, predictor)
        sites = {site: {"withheld": "noise would drown one site's figures"} for site in fed.sites}
    else:
        predictor, cut = fit(fed)
        evaluation, sites = evaluate(fed, predictor, cut), evaluate_sites(fed, predictor, cut)
    model = Model(
        method=settings.model,
        task=settings.task,
        recipe=Recipe.of(fed.study),
        threshold=None if cut is None else metrics.probability(cut),
        predictor=predictor,
    )
    seconds = time.monotonic() - started
    return Outcome(
        fed.study,
        model,
        fed.backbone,
        cut,
        found,
        evaluation,
        sites,
        fed.trace,
        fed.rounds,
        seconds,
    )


def fit(fed: Federation) -> tuple[Predictor, float | None]:
    """The study's model and its operating point. No test patient is asked about."""
    predictor = _train(fed)
    if fed.settings.private:
        return predictor, private_cut(survey(fed, predictor))
    return predictor, choose_cut(fed, predictor)


def _train(fed: Federation) -> Predictor:
    require_patients(fed, "train")
    method = fed.settings.method
    name = method.private_fit if fed.settings.private else method.fit
    return pkgutil.resolve_name(f"mammofed.server.methods.{name}")(fed, TRAIN)


def require_patients(fed: Federation, split: Split) -> None:
    """Noisy counts prove nothing, so a private study goes on whatever they say."""
    found = counts(fed, split).patients_by_class
    if not fed.settings.private and (found >= _ENOUGH[split]).sum() < 2:
        names = CLASSES[fed.settings.task]
        listed = ", ".join(f"{n:.0f} {name}" for name, n in zip(names, found, strict=True))
        raise TooFewPatients(
            f"Too few patients for the {fed.settings.task} task: the {split} split has {listed},"
            f" and needs {_ENOUGH[split]} in each of two classes, so add patients or choose"
            " another task."
        )
