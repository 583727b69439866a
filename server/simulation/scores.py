"""Each test image's score, which only a simulation may hold, and figures for any part of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Dataset
from mammofed.common import metrics
from mammofed.common.predictors import Predictor
from mammofed.common.queries.view import TEST
from mammofed.server.evaluation import Evaluation
from mammofed.server.results import SMALL

WITHHELD = {"withheld": "too few test patients in a class"}


@dataclass(frozen=True)
class Scores:
    logits: NDArray[Any]
    y: NDArray[Any]
    patient: NDArray[Any]
    cut: float | None  # the model's operating point, from its own validation patients

    @classmethod
    def of(cls, model: Predictor, cut: float | None, dataset: Dataset) -> Self:
        rows = dataset.rows(TEST)
        return cls(model.logits(rows), rows.y, rows.patient, cut)

    def at(self, rows: NDArray[Any]) -> Self:
        return replace(self, logits=self.logits[rows], y=self.y[rows], patient=self.patient[rows])

    @property
    def rarer(self) -> int:
        """The patients in the second largest class."""
        classes = range(self.logits.shape[1])
        return sorted(len(np.unique(self.patient[self.y == c])) for c in classes)[-2]

    def evaluation(self) -> Evaluation:
        bins, confusion = metrics.tally(self.logits, self.y)
        figures = metrics.figures(bins, confusion, self.cut)
        variance = metrics.squares_by_patient(self._influence(bins), self.patient)
        interval = metrics.interval(figures["auc"], variance, self.rarer)
        return Evaluation({**figures, "auc_ci": list(interval)}, bins)

    def figures(self) -> dict[str, Any]:
        """As `evaluation`, but withheld where a site would withhold its own."""
        return self.evaluation().figures if self.rarer >= SMALL else dict(WITHHELD)

    def less(self, other: Self) -> dict[str, Any]:
        """This AUC less the other's on the same images, with a paired 95% interval by patient."""
        from scipy.special import stdtrit

        if self.rarer < SMALL:
            return dict(WITHHELD)
        own, others = (metrics.tally(scores.logits, scores.y)[0] for scores in (self, other))
        moves = self._influence(own) - other._influence(others)
        difference = metrics.auc(own) - metrics.auc(others)
        # Student's t, since one site's variance may rest on a handful of patients.
        variance = metrics.squares_by_patient(moves, self.patient) * self.rarer / (self.rarer - 1)
        half = float(stdtrit(self.rarer - 1, 0.975)) * variance**0.5
        interval = [max(difference - half, -1), min(difference + half, 1)]
        return {"difference": difference, "difference_ci": interval}

    def _influence(self, bins: NDArray[Any]) -> NDArray[Any]:
        return metrics.influence(bins).ravel()[metrics.cells(self.logits, self.y)].sum(axis=1)
