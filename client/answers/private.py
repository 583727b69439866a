"""Any query's answer under differential privacy."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from mammofed.client import privacy
from mammofed.client.answers import ANSWERS
from mammofed.client.answers.training import train_privately
from mammofed.client.dataset import Rows
from mammofed.common.privacy import plan
from mammofed.common.queries import AnyQuery
from mammofed.common.queries.training import Train


def clipped_answer(query: AnyQuery, rows: Rows) -> NDArray[Any]:
    assert query.bound is not None
    return privacy.bounded_sum(partial(ANSWERS[query.kind], query), rows, query.bound.clip).ravel()


def private_answer(query: AnyQuery, rows: Rows) -> NDArray[Any]:
    """For a query that the gate has admitted and charged."""
    if query.kind == "reference":
        return ANSWERS[query.kind](query, rows)
    if isinstance(query, Train):
        return train_privately(query, rows)
    assert query.bound is not None
    total, deviation = (
        clipped_answer(query, rows),
        plan(rows.dataset.settings).deviation(query.bound),
    )
    privacy.add_noise(total, deviation)
    return total
