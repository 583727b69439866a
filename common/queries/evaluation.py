"""The queries that every study asks in order to evaluate its model."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from mammofed.common import metrics
from mammofed.common.predictors import Predictor
from mammofed.common.queries.base import Query
from mammofed.common.wire import Array


@dataclass(frozen=True)
class Counts:
    patients: float
    patients_by_class: NDArray[Any]  # a patient counts in each class that she has a row in
    rows_by_class: NDArray[Any]


class Count(Query[Counts]):
    """Under a bound only patients are counted, each shared out among the classes of her rows."""

    kind: Literal["count"] = "count"

    def read(self, total: NDArray[Any], classes: int) -> Counts:
        if self.bound:
            patients = total.reshape(classes).clip(1)
            return Counts(float(patients.sum()), patients, patients)
        return Counts(float(total[0]), *total[1:].reshape(2, classes))


@dataclass(frozen=True)
class Tally:
    bins: NDArray[Any]
    confusion: NDArray[Any]


class Score(Query[Tally]):
    """`metrics.tally`. With two classes the confusion matrix stays zero: the bins hold it."""

    kind: Literal["score"] = "score"
    model: Predictor
    bins: int = Field(metrics.BINS, ge=2, le=metrics.BINS)
    # Merges the bins into wider ones, which begin at these.
    starts: tuple[Annotated[int, Field(ge=0)], ...] = Field((), max_length=metrics.BINS)

    def read(self, total: NDArray[Any], classes: int) -> Tally:
        confusion, bins = total[: classes**2], total[classes**2 :]
        curves = 1 if classes == 2 else classes
        shape = curves, 2, len(self.starts) or self.bins
        return Tally(bins.reshape(shape), confusion.reshape(classes, classes))


class Spread(Query[float]):
    """Look each row up in each model's table, add up within patients, and sum the squares.

    With `metrics.influence` as the table this is the variance of an AUC; with a second model and
    its table negated, that of a paired difference.
    """

    kind: Literal["spread"] = "spread"
    models: tuple[Predictor, ...] = Field(min_length=1, max_length=2)
    tables: tuple[Array, ...]

    def read(self, total: NDArray[Any], classes: int) -> float:
        return float(total.item())


SUMMARY_FIELDS = (*metrics.FIGURES, "auc_low", "auc_high")


class Summary(Query[dict[str, float] | None]):
    """One site's own figures, or None where it has too few patients in a class to give them."""

    kind: Literal["summary"] = "summary"
    model: Predictor
    cut: float | None

    def read(self, total: NDArray[Any], classes: int) -> dict[str, float] | None:
        given, *values = total.tolist()
        return dict(zip(SUMMARY_FIELDS, values, strict=True)) if given else None
