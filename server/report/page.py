"""Filling the report's template from a result."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mammofed.common import metrics
from mammofed.common.catalog import QUERIES
from mammofed.common.privacy import terms
from mammofed.common.tasks import CLASSES
from mammofed.server.report import figures
from mammofed.server.results import Result


def render(result: Result) -> str:
    outcome, found = result.outcome, result.metrics()
    settings, federated = outcome.study.settings, found["federated"]
    compared = {"Federated": federated}
    if result.pooled:
        compared["Pooled data"] = found["pooled"]
        compared |= {f"{name} alone": own for name, own in found["single_site"]["sites"].items()}
    point = (1 - federated["specificity"], federated["sensitivity"])
    curves = _curves(result)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        result=result,
        outcome=outcome,
        settings=settings,
        found=found,
        compared=compared,
        classes=CLASSES[settings.task],
        queries=QUERIES,
        terms=terms(settings),
        version=version("mammofed"),
        roc=figures.roc(curves, None if outcome.cut is None else point),
        precision_recall=figures.precision_recall(curves),
        training=[figures.training_curve(*curve) for curve in outcome.trace.curves.items()],
        comparison=result.pooled
        and figures.intervals({name: row for name, row in compared.items() if "auc" in row}),
    )


def _curves(result: Result) -> figures.Curves:
    bins, task = result.outcome.evaluation.bins, result.outcome.model.task
    if len(bins) > 1:
        shown = zip(CLASSES[task], bins, metrics.defined(bins), strict=True)
        return [(name, curve, {}) for name, curve, defined in shown if defined]
    curves: list[Any] = [("Federated", bins[0], {"color": figures.BLUE, "lw": 2, "zorder": 3})]
    if result.pooled:
        dashed = {"color": figures.ORANGE, "ls": "--", "lw": 1.2, "zorder": 4}
        curves.append(("Pooled data", result.pooled.bins[0], dashed))
    alone = [own for own in result.single_site.values() if not isinstance(own, str)]
    faint = {"color": figures.GREY, "lw": 0.8}
    return curves + [
        ("" if n else "A site alone", own.bins[0], faint) for n, own in enumerate(alone)
    ]
