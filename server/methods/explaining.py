"""Tables for the report that say what a model looks at."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.linear import Linear, per_class
from mammofed.common.predictors.steps import (
    Bin,
    Complete,
    Project,
    RandomFeatures,
    Scale,
    Select,
    Steps,
)
from mammofed.common.predictors.trees import Trees
from mammofed.common.queries.view import View
from mammofed.common.tasks import CLASSES
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.separability import MEASURES
from mammofed.server.methods.survey import survey
from mammofed.server.trace import Table

SHOWN, RULES_SHOWN = 20, 64


@dataclass(frozen=True)
class Columns:
    """What each column is after some steps. As extracted, a value z was `origin + unit * z`."""

    names: NDArray[Any]
    origin: NDArray[Any]
    unit: NDArray[Any]


def columns(fed: Asker, steps: Steps) -> Columns:
    """`steps` begin with the scaling of all the extracted features."""
    scales = [step.scale if isinstance(step, Complete) else step for step in steps]
    assert isinstance(scales[0], Scale)
    found = _fresh(fed.settings.features.columns(scales[0].mean.size))
    for step in scales:
        if isinstance(step, Scale):
            origin = found.origin + found.unit * step.mean
            found = Columns(found.names, origin, found.unit * step.scale)
        elif isinstance(step, Select):
            kept = step.columns
            found = Columns(found.names[kept], found.origin[kept], found.unit[kept])
        elif isinstance(step, Project | RandomFeatures):
            width = step.matrix.shape[1] if isinstance(step, Project) else step.width
            found = _fresh([f"component/{n + 1}" for n in range(width)])
    return found


def _fresh(names: list[str]) -> Columns:
    return Columns(np.array(names), np.zeros(len(names)), np.ones(len(names)))


def explain_features(
    fed: Asker, view: View, title: str, chosen: NDArray[Any], figures: dict[str, NDArray[Any]]
) -> None:
    """A row for each chosen column. Each of `figures` has a value for every column of the view."""
    names = columns(fed, view.steps).names
    rows: list[tuple[str | float, ...]] = [
        (str(names[c]), *(float(values[c]) for values in figures.values())) for c in chosen
    ]
    fed.trace.tables.append(Table(title, ("Feature", *figures), rows))


def explain_separability(fed: Asker, view: View) -> None:
    found = survey(fed, view)
    figures = {name: measure(found) for name, measure in MEASURES.items()}
    title = "The features that best separate the classes, each alone"
    explain_features(fed, view, title, found.best(found.f, SHOWN // 2), figures)


def explain_linear(fed: Asker, view: View, model: Linear) -> Linear:
    weight, names = per_class(model.weight), CLASSES[fed.settings.task]
    if len(names) == 2:
        figures = {f"Towards {names[1]}": weight[:, 1] - weight[:, 0]}
    else:
        figures = dict(zip(names, weight.T, strict=True))
    order = np.argsort(-np.ptp(weight, axis=1), kind="stable")[:SHOWN]
    explain_features(fed, view, "The largest coefficients, on scaled features", order, figures)
    return model


def explain_rules(fed: Asker, model: Trees, patients: NDArray[Any], title: str) -> None:
    """The first tree's leaves. `patients` is by node."""
    binning, branches, known = model.steps[-1], model.branches, columns(fed, model.steps)
    assert isinstance(binning, Bin)
    edges = known.origin[:, None] + known.unit[:, None] * binning.edges
    edges = np.pad(edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    def walk(node: int, limits: dict[int, tuple[float, float]]) -> Iterator[tuple[Any, ...]]:
        column, ways, cut = branches.column[node], branches.ways[node], branches.cut[node]
        if ways == 1:
            rule = " and ".join(_condition(known.names[c], *span) for c, span in limits.items())
            yield (rule or "Always", round(patients[node]), *model.value[node].tolist())
            return
        bounds = [-np.inf, *edges[column, cut + 1 : cut + ways], np.inf]
        low, high = limits.get(column, (-np.inf, np.inf))
        for way in range(ways):
            span = max(low, bounds[way]), min(high, bounds[way + 1])
            if span[0] < span[1]:
                yield from walk(branches.first[node] + way, {**limits, column: span})

    rows = list(islice(walk(branches.roots[0], {}), RULES_SHOWN + 1))
    title += f" (the first {RULES_SHOWN})" if len(rows) > RULES_SHOWN else ""
    chances = (f"P({name})" for name in CLASSES[fed.settings.task])
    fed.trace.tables.append(Table(title, ("Rule", "Patients", *chances), rows[:RULES_SHOWN]))


def _condition(name: str, low: float, high: float) -> str:
    if high == np.inf:
        return f"{name} > {low:.4g}"
    return f"{name} ≤ {high:.4g}" if low == -np.inf else f"{low:.4g} < {name} ≤ {high:.4g}"


def explain_splits(fed: Asker, view: View, gain: NDArray[Any]) -> None:
    """`gain` is the entropy that each column's splits removed, over all trees."""
    order = np.argsort(-gain, kind="stable")[: min(SHOWN, np.count_nonzero(gain))]
    share = {"Share of the information gain": gain / max(gain.sum(), 1e-12)}
    explain_features(fed, view, "The features that the trees rely on", order, share)
