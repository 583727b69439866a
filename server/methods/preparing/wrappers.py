"""Wrappers: search the subsets of features for the least cross-validated loss of LDA.

Each fold's sums are asked for once. Every candidate's LDA comes from a sub-block of them, so a
step of the search is one round, however many candidates it tries.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.steps import Select
from mammofed.common.queries.gradient import MAX_MODELS, Losses
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.classifiers.gaussian import Gaussians
from mammofed.server.methods.folds import SEARCH_FOLDS, usable_folds
from mammofed.server.methods.preparing.filters import selected
from mammofed.server.methods.preparing.redundancy import f_over_correlation
from mammofed.server.methods.survey import narrowed, products, survey

Subset = tuple[int, ...]
_POOL, _SUBSETS = 48, 1024
_POPULATION, _GENERATIONS = 32, 15


@dataclass
class _Judge:
    fed: Asker
    folds: list[tuple[View, Gaussians]]  # each with the classes of all the other folds
    width: int  # of the pool, which runs from the most promising feature down
    rows: float
    losses: dict[Subset, float] = field(default_factory=dict)

    def best(self, subsets: Iterable[Subset]) -> Subset:
        candidates = list(dict.fromkeys(subsets))
        new = [subset for subset in candidates if subset not in self.losses]
        for start in range(0, len(new), MAX_MODELS):
            batch = new[start : start + MAX_MODELS]
            queries = [
                Losses(view=view, parameters=np.stack([rest.discriminant(s) for s in batch]))
                for view, rest in self.folds
            ]
            mean = np.sum(self.fed.sum_all(queries), axis=0) / self.rows
            self.losses.update(zip(batch, mean.round(7).tolist(), strict=True))
        return min(candidates, key=self.losses.__getitem__)


def _forward(judge: _Judge, keep: int) -> Subset:
    chosen = judge.best((column,) for column in range(judge.width))
    while len(chosen) < min(keep, judge.width):
        longer = [(*chosen, column) for column in range(judge.width) if column not in chosen]
        if (best := judge.best([chosen, *longer])) == chosen:
            break
        chosen = best
    return chosen


def _exhaustive(judge: _Judge, keep: int) -> Subset:
    """Every subset of as many of the leading features as _SUBSETS allows."""
    sizes = range(1, keep + 1)
    width = max(w for w in range(1, judge.width + 1) if sum(comb(w, k) for k in sizes) <= _SUBSETS)
    return judge.best(subset for size in sizes for subset in combinations(range(width), size))


def _genetic(judge: _Judge, keep: int) -> Subset:
    """Tournaments of two, uniform crossover and bit flips. The best always survives."""
    random, width = np.random.default_rng(judge.fed.settings.seed), judge.width

    def subset(genes: NDArray[Any]) -> Subset:
        columns = random.permutation(np.flatnonzero(genes))[:keep]
        return tuple(sorted(columns.tolist())) or (int(random.integers(width)),)

    def parent() -> NDArray[Any]:
        winner = judge.best(population[n] for n in random.integers(_POPULATION, size=2))
        return np.isin(np.arange(width), winner)

    def child() -> Subset:
        crossed = np.where(random.random(width) < 0.5, parent(), parent())
        return subset(crossed ^ (random.random(width) < 1 / width))

    population = [subset(random.random(width) < min(keep / width, 0.3)) for _ in range(_POPULATION)]
    for _ in range(_GENERATIONS):
        population = [judge.best(population), *(child() for _ in range(_POPULATION - 1))]
    return judge.best(population)


def _wrap(search: Callable[[_Judge, int], Subset], diverse: bool, fed: Asker, view: View) -> View:
    """The pool is the best features by the F-test, or if `diverse` by mRMR."""
    keep, folds = fed.settings.classical.keep, usable_folds(fed, view, SEARCH_FOLDS)
    view, found = narrowed(fed, view) if diverse else (view, survey(fed, view))
    size = max(min(_POOL, found.room, found.patients // (2 * folds)), 1)
    if diverse:
        pool = f_over_correlation(fed, view, found, min(size, 2 * keep))
    else:
        pool = found.best(found.f, size)
    views = [view.then(Select(columns=pool)).fold(folds, n, inside=True) for n in range(folds)]
    sums = fed.sum_all([q for own in views for q in (Moments(view=own), products(own))])
    parts = [Gaussians.of(*pair) for pair in zip(sums[::2], sums[1::2], strict=True)]
    others = [Gaussians.total(parts[:n] + parts[n + 1 :]) for n in range(folds)]
    judge = _Judge(fed, list(zip(views, others, strict=True)), len(pool), found.rows)
    chosen = search(judge, keep)
    fed.trace.notes.append(
        f"Selection tried {len(judge.losses)} subsets of the best {len(pool)} features in {folds}"
        f" folds. The one kept has a log loss of {judge.losses[chosen]:.3f} under LDA."
    )
    return selected(fed, view, pool[list(chosen)], F=found.f)


forward = partial(_wrap, _forward, False)
exhaustive = partial(_wrap, _exhaustive, False)
genetic = partial(_wrap, _genetic, False)
hybrid = partial(_wrap, _forward, True)
