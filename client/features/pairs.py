"""The families that compare a picture with another of the same patient, and never anyone else's."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.comparison import changes
from mammofed.client.intake.records import Sample
from mammofed.common.settings.columns import COLUMNS

Series = tuple[str | None, str | None, str | None]  # patient, side, view

_OTHER_SIDE: dict[str | None, str] = {"L": "R", "R": "L"}


def bilateral(samples: Sequence[Sample], signatures: NDArray[Any]) -> NDArray[Any]:
    """Against the other breast, in the same view and on the same date."""
    rows, series = np.full((len(samples), len(COLUMNS["bilateral"])), np.nan), _series(samples)
    for row, sample in enumerate(samples):
        record = sample.record
        visits = series.get((record.patient, _OTHER_SIDE.get(record.side), record.view), {})
        if others := visits.get(record.date or ""):
            rows[row] = _compared(row, others, samples, signatures)
    return rows


def temporal(samples: Sequence[Sample], signatures: NDArray[Any]) -> NDArray[Any]:
    """Against the latest earlier picture of the same breast in the same view."""
    rows = np.full((len(samples), len(COLUMNS["temporal"])), np.nan)
    for visits in _series(samples).values():
        for before, now in pairwise(sorted(visits.keys() - {""})):
            years = (date.fromisoformat(now[:10]) - date.fromisoformat(before[:10])).days / 365.25
            for row in visits[now]:
                rows[row] = [*_compared(row, visits[before], samples, signatures), years]
    return rows


def _series(samples: Sequence[Sample]) -> dict[Series, dict[str, list[int]]]:
    """Rows by patient, side and view, and then by date. A row needs a patient and a side."""
    series: dict[Series, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, sample in enumerate(samples):
        record = sample.record
        if record.patient and record.side:
            series[record.patient, record.side, record.view][record.date or ""].append(row)
    return series


def _compared(
    row: int, others: list[int], samples: Sequence[Sample], signatures: NDArray[Any]
) -> NDArray[Any]:
    """Of several lesions the nearest is the partner. Ties go by content, not by row order."""
    box = samples[row].record.box

    def distance(other: int) -> tuple[float, str]:
        theirs = samples[other].record.box
        return math.dist(box, theirs) if box and theirs else math.inf, samples[other].key

    partner = min(others, key=distance)
    result = changes(signatures[row], signatures[partner])
    if box and (theirs := samples[partner].record.box):
        # Regions are scaled to one size, so only the boxes still show growth.
        areas = (max(b.width * b.height, 1) for b in (box, theirs))
        result[COLUMNS["bilateral"].index("log-size-ratio")] = math.log(next(areas) / next(areas))
    return result


COMPARISONS: dict[str, Callable[[Sequence[Sample], NDArray[Any]], NDArray[Any]]] = {
    "bilateral": bilateral,
    "temporal": temporal,
}
