"""A substitute for KNN, whose model would be the patients: neighbours among k-means prototypes."""

import numpy as np

from mammofed.common.predictors.prototypes import Prototypes
from mammofed.common.queries.nearness import GROUP_PATIENTS, Centres
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import gaussian_bins
from mammofed.server.methods.survey import survey

_POINTS, _ROUNDS = 96, 4
_ORDERS = {"euclidean": 2, "manhattan": 1, "hamming": None}


def knn(fed: Asker, view: View) -> Prototypes:
    settings, found = fed.settings.classical, survey(fed, view)
    # In proportion to the classes, so that the vote carries the prior as KNN's does.
    wanted = min(_POINTS, found.patients / GROUP_PATIENTS)
    label = np.repeat(np.arange(len(found.prior)), np.ceil(found.prior * wanted).astype(int))
    offsets = np.random.default_rng(fed.settings.seed).normal(size=(len(label), found.width))
    # Equal and short, so that the first round sorts the groups by direction from their class.
    points = found.sums.mean[label] + offsets / np.linalg.norm(offsets, axis=1, keepdims=True) / 10
    for _ in range(_ROUNDS):
        sums = fed.sum(Centres(view=view, points=points, label=label))
        points, label = sums.mean[sums.count > 0], label[sums.count > 0]
    fed.trace.notes.append(f"{len(points)} prototypes stand for {found.patients} patients.")
    if settings.distance == "hamming":
        bins = gaussian_bins(settings.bins or 2)
        view, points = view.then(found.scale).then(bins), bins.apply(found.scale.apply(points))
    return Prototypes(
        steps=view.steps,
        points=points,
        label=label,
        prior=np.maximum(found.prior, 1e-12),
        neighbours=settings.neighbours,
        order=_ORDERS.get(settings.distance, settings.order),
    )
