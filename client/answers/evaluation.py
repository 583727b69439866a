"""Counts and scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.answers.scoring import logits_at_site
from mammofed.client.dataset import Rows
from mammofed.common import metrics
from mammofed.common.queries.evaluation import SUMMARY_FIELDS, Count, Score, Spread, Summary

MIN_PATIENTS_IN_CLASS = 5  # on each side of a curve, for a site's own figures to be given


def count(query: Count, rows: Rows) -> NDArray[Any]:
    by_class = np.bincount(rows.y, minlength=rows.classes)
    if query.bound:
        return np.bincount(rows.y, 1 / np.bincount(rows.patient)[rows.patient], rows.classes)
    patients = len(np.unique(rows.patient))
    return np.concatenate([[patients], _patients_by_class(rows), by_class], dtype=float)


def score(query: Score, rows: Rows) -> NDArray[Any]:
    bins, confusion = metrics.tally(logits_at_site(query.model, rows), rows.y, query.bins)
    if query.starts:
        bins = np.add.reduceat(bins, query.starts, axis=2)
    return np.concatenate([confusion.ravel() * (rows.classes > 2), bins.ravel()], dtype=float)


def spread(query: Spread, rows: Rows) -> NDArray[Any]:
    values = np.zeros(len(rows))
    for model, table in zip(query.models, query.tables, strict=True):
        cells = metrics.cells(logits_at_site(model, rows), rows.y, table.shape[-1])
        values += table.ravel()[cells].sum(axis=1)
    return np.array([metrics.squares_by_patient(values, rows.patient)])


def summary(query: Summary, rows: Rows) -> NDArray[Any]:
    patients = np.sort(_patients_by_class(rows))
    if patients[-2] < MIN_PATIENTS_IN_CLASS:
        return np.zeros(1 + len(SUMMARY_FIELDS))
    logits = logits_at_site(query.model, rows)
    bins, confusion = metrics.tally(logits, rows.y)
    figures = metrics.figures(bins, confusion, query.cut)
    values = metrics.influence(bins).ravel()[metrics.cells(logits, rows.y)].sum(axis=1)
    variance = metrics.squares_by_patient(values, rows.patient)
    interval = metrics.interval(figures["auc"], variance, patients[-2])
    return np.array([1, *figures.values(), *interval])


def _patients_by_class(rows: Rows) -> list[int]:
    return [len(np.unique(rows.patient[rows.y == c])) for c in range(rows.classes)]
