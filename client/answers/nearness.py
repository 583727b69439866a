"""Comparisons among a site's own patients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.common.queries.nearness import GROUP_PATIENTS, Centres, Neighbours

PROBES = 1000  # rows whose neighbours are sought, so that the work is linear in the cohort
_REACH = 8  # rows on each side, in one feature's order, among which another patient's is sought


def centres(query: Centres, rows: Rows) -> NDArray[Any]:
    x, raw = rows.features(query.view.steps), rows.features(())
    total = np.zeros((len(query.points), 1 + x.shape[1]))
    # Groups stay within the study's folds, so that leaving a fold out changes no other group.
    fold = rows.dataset.fold(rows.patient, rows.dataset.settings.classical.folds or 1)
    for label, part in np.unique(np.c_[rows.y, fold][np.isin(rows.y, query.label)], axis=0):
        own = np.flatnonzero((rows.y == label) & (fold == part))
        places = np.flatnonzero(query.label == label)
        for number, group in enumerate(_groups(raw[own], rows.patient[own])):
            members = x[own[group]]
            distance = ((query.points[places] - members.mean(axis=0)) ** 2).sum(axis=1)
            total[places[distance.argmin() if number else 0]] += [len(group), *members.sum(axis=0)]
    return total.ravel()


def _groups(x: NDArray[Any], patient: NDArray[Any]) -> list[NDArray[Any]]:
    """The rows in groups of alike patients, the most central first."""
    order = np.argsort(patient, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(patient[order])) + 1)
    x = np.nan_to_num(x)
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-12)
    means = np.stack([x[rows].mean(axis=0) for rows in members])
    groups, pending = [], [np.arange(len(members))]
    while pending:
        group = pending.pop()
        if (parts := len(group) // GROUP_PATIENTS) < 2:
            groups.append(group)
            continue
        # Halve along the direction of most variance, found by a few power iterations.
        centred = means[group] - means[group].mean(axis=0)
        position = centred @ centred[(centred**2).sum(axis=1).argmax()]
        for _ in range(3):
            position = centred @ (position @ centred) / max(np.abs(position).max(), 1e-12)
        pending += np.split(group[np.argsort(position)], [len(group) * (parts // 2) // parts])
    groups.sort(key=lambda group: (means[group].mean(axis=0) ** 2).sum())
    return [np.concatenate([members[i] for i in group]) for group in groups]


def neighbours(query: Neighbours, rows: Rows) -> NDArray[Any]:
    # In an order that no label has shaped, since it breaks ties and picks the probes.
    order = np.argsort(rows.dataset.lots(rows.patient, "neighbours"), kind="stable")
    x, y, patient = rows.features(query.view.steps)[order], rows.y[order], rows.patient[order]
    squares, relief = (x**2).sum(axis=1), np.zeros(x.shape[1])
    probes, alike = [], 0
    for probe in range(min(len(y), PROBES)):
        other, same = patient != patient[probe], y == y[probe]
        hits, misses = np.flatnonzero(other & same), np.flatnonzero(other & ~same)
        if len(hits) and len(misses):
            distance = squares - 2 * x @ x[probe]
            hit, miss = hits[distance[hits].argmin()], misses[distance[misses].argmin()]
            relief += np.abs(x[probe] - x[miss]) - np.abs(x[probe] - x[hit])
            alike += distance[hit] <= distance[miss]
            probes.append(probe)
    alone = [_alike(column, y, patient, np.array(probes, int)) for column in x.T]
    return np.concatenate([[len(probes), alike], relief, alone])


def _alike(
    values: NDArray[Any], y: NDArray[Any], patient: NDArray[Any], probes: NDArray[Any]
) -> int:
    """How many probes share the class of their nearest neighbour in this one feature."""
    order = np.argsort(values, kind="stable")
    places = np.argsort(order)[probes, None] + np.arange(-_REACH, _REACH + 1)
    near = order[places.clip(0, len(y) - 1)]
    distance = np.abs(values[near] - values[probes, None])
    distance[patient[near] == patient[probes, None]] = np.inf
    return int((y[near[np.arange(len(probes)), distance.argmin(axis=1)]] == y[probes]).sum())
