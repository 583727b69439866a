"""The limits that a site itself keeps in answering the classical queries."""

from functools import partial

import numpy as np
import pytest

from mammofed.client.answers import ANSWERS
from mammofed.client.privacy import bounded_sum
from mammofed.common.errors import Refused
from mammofed.common.predictors.ensemble import Ensemble
from mammofed.common.predictors.linear import Constant, Linear
from mammofed.common.predictors.prototypes import Prototypes
from mammofed.common.predictors.steps import Bin, Complete, Elementwise, Scale, Select, transform
from mammofed.common.predictors.trees import Branches, Trees
from mammofed.common.queries.counts import Histogram, Leaves
from mammofed.common.queries.gradient import Backprop, Gradient, Losses
from mammofed.common.queries.moments import Moments, Room
from mammofed.common.queries.nearness import GROUP_PATIENTS, Centres, Neighbours
from mammofed.common.queries.view import TEST, TRAIN, View
from support import dataset_of, table_sites

HALVES = TRAIN.then(Bin(edges=np.zeros((1, 1))))
STUMP = Branches.full(np.array([[0]]), np.array([[0]]))
ZEROS = np.zeros((1, 1), int)


def site(x, y, patient=None, **options):
    with table_sites(x, y, 0 * y, np.full(len(y), "train"), patient, **options) as (study, gates):
        return dataset_of(gates["site-0"], study)


def answer(dataset, query):
    return query.read(ANSWERS[query.kind](query, dataset.rows(query.view)), 2)


def random_site(rows, width, images=1):
    x = np.random.default_rng(0).normal(size=(rows, width))
    return site(x, np.arange(rows) // images % 2, np.arange(rows) // images)


def test_products_of_as_many_features_as_patients_are_refused():
    dataset = random_site(rows=80, width=20, images=4)
    products = Moments(view=TRAIN, second="products", by_class=False)
    with pytest.raises(Refused):
        answer(dataset, products)
    assert answer(dataset, Room(view=TRAIN)) == 16
    fewer = products.model_copy(update={"view": TRAIN.then(Select(columns=np.arange(16)))})
    assert answer(dataset, fewer).second.shape == (1, 16, 16)


def test_a_leaf_with_under_three_patients_is_left_out_however_many_images_they_have():
    patient = np.arange(60) // 5
    dataset = site(np.where(patient < 2, -1.0, 1.0)[:, None], patient % 2, patient)
    counts = answer(dataset, Leaves(view=HALVES, column=ZEROS, cut=ZEROS))
    assert counts.tolist() == [[[0, 0], [25, 25]]]


def test_centres_on_the_patients_themselves_give_only_whole_groups():
    # With a feature for each patient, a sum shows exactly who is in it.
    x, y = np.eye(63), (np.arange(63) >= 40).astype(int)
    dataset, random = site(x, y), np.random.default_rng(0)
    places = []
    for points in [x, *random.normal(size=(8, 63, 63))]:
        sums = answer(dataset, Centres(view=TRAIN, points=points, label=y))
        assert (sums.first.sum(axis=0) == 1).all()
        places.append(sums.first.argmax(axis=0))
    _, together = np.unique(places, axis=1, return_counts=True)
    assert len(together) > 4 and together.min() >= GROUP_PATIENTS


def test_leaving_out_a_fold_moves_only_whole_groups():
    x, y = np.eye(120), np.zeros(120, int)
    dataset = site(x, y, classical={"folds": 3})
    views = [TRAIN, *(TRAIN.fold(3, number, False) for number in range(3))]
    places = [answer(dataset, Centres(view=view, points=x, label=y)).first for view in views]
    _, together = np.unique(np.vstack(places), axis=1, return_counts=True)
    assert len(together) > 6 and together.min() >= GROUP_PATIENTS


def test_inner_folds_are_drawn_anew_in_each_outer_fold():
    dataset = random_site(rows=400, width=1)
    a, b = (set(dataset.rows(TRAIN.fold(5, n, False).fold(5, 0, True)).index) for n in (0, 1))
    assert len(a & b) < len(a) / 3


def test_under_privacy_a_step_that_fails_on_one_patient_fails_for_her_alone():
    x = np.ones((20, 2))
    x[7, 0] = np.nan
    dataset = site(x, np.arange(20) % 2, privacy={"epsilon": 1})
    singular = Complete(scale=Scale(mean=np.zeros(2), scale=np.ones(2)), precision=np.zeros((2, 2)))
    query = Moments(view=TRAIN.then(singular), second="none", by_class=False)
    total = bounded_sum(partial(ANSWERS["moments"], query), dataset.rows(query.view), clip=10)
    assert total == pytest.approx([19, 19, 19], rel=1e-3)
    with pytest.raises(Refused):
        dataset.rows(View(split="train", classes=(1, 1, 1)))


def test_a_patients_other_images_are_not_her_neighbours():
    x = np.repeat(np.random.default_rng(0).normal(size=(200, 3)), 2, axis=0)
    found = answer(site(x, np.arange(400) // 2 % 2, np.arange(400) // 2), Neighbours(view=TRAIN))
    assert found.rows == 400 and max(found.index, *found.thornton) < 0.65


SUMS = [
    Moments(view=TRAIN.model_copy(update={"resample": 1, "classes": (2.0, 1.0)})),
    Gradient(view=TRAIN.fold(2, 0, True), parameters=np.ones((4, 1)), loss="hinge"),
    Backprop(view=TRAIN, hidden=np.ones((4, 2)), parameters=np.ones((3, 1))),
    Losses(view=TRAIN, parameters=np.ones((2, 4, 2))),
    Histogram(
        view=HALVES, branches=STUMP, nodes=np.array([2]), columns=ZEROS + 1, bins=2, bagged=True
    ),
]


@pytest.mark.parametrize("query", SUMS, ids=lambda query: query.kind)
def test_an_answer_is_the_sum_of_the_patients_own(query):
    rows, compute = random_site(60, 3, images=2).rows(query.view), ANSWERS[query.kind]
    whole = compute(query, rows)
    assert whole.any()
    assert np.allclose(sum(compute(query, own) for own in rows.by_patient()), whole)


def test_backprop_agrees_with_finite_differences():
    dataset, random = random_site(30, 3), np.random.default_rng(1)
    point, step = random.normal(size=11), random.normal(size=11) * 1e-6

    def slope(flat):
        hidden, parameters = flat[:8].reshape(4, 2), flat[8:, None]
        return answer(dataset, Backprop(view=TRAIN, hidden=hidden, parameters=parameters))

    rise = slope(point + step).loss - slope(point - step).loss
    assert rise == pytest.approx(2 * slope(point).gradient @ step, rel=1e-5)


def histogram(**changes):
    return Histogram(
        **{"view": HALVES, "branches": STUMP, "nodes": ZEROS[0], "columns": ZEROS, "bins": 2}
        | changes
    )


MALFORMED = {
    "a scale of zero": lambda: Scale(mean=np.zeros(2), scale=np.zeros(2)),
    "edges out of order": lambda: Bin(edges=np.array([[1.0, 0.0]])),
    "a negative column": lambda: Select(columns=np.array([-1])),
    "a fractional column": lambda: Select(columns=np.array([0.5])),
    "a bias of another length": lambda: Linear(weight=np.ones((3, 2)), bias=np.ones(3)),
    "too many classes": lambda: Constant(bias=np.ones(5)),
    "a branch to no node": lambda: Branches(**dict(STUMP) | {"ways": np.array([3, 1, 1])}),
    "too few leaf values": lambda: Trees(branches=STUMP, value=np.ones((2, 2)), combine="sum"),
    "a label of no class": lambda: Prototypes(
        points=np.ones((1, 2)), label=np.array([2]), prior=np.ones(2), neighbours=1, order=2
    ),
    "no weight on any member": lambda: Ensemble(
        members=[Constant(bias=np.ones(2))], rule="vote", weights=np.zeros(1)
    ),
    "too many cells": lambda: histogram(columns=np.zeros((1, 5000), int), bins=256),
    "a histogram of no node": lambda: histogram(nodes=np.array([3])),
    "trees too deep": lambda: Leaves(
        view=HALVES, column=np.tile(ZEROS, 127), cut=np.tile(ZEROS, 127)
    ),
    "trees not full": lambda: Leaves(view=HALVES, column=np.tile(ZEROS, 2), cut=np.tile(ZEROS, 2)),
    "too many models": lambda: Losses(view=TRAIN, parameters=np.ones((300, 2, 1))),
    "flat parameters": lambda: Gradient(view=TRAIN, parameters=np.ones(4)),
    "learning from test patients": lambda: Backprop(
        view=TEST, hidden=np.ones((4, 2)), parameters=np.ones((3, 1))
    ),
    "too many points": lambda: Centres(view=TRAIN, points=np.ones((200, 2)), label=ZEROS[0]),
    "too many folds": lambda: View(split="train", folds=TRAIN.fold(2, 0, True).folds * 3),
    "ever more features": lambda: transform(
        np.ones((1, 4)), [Elementwise(function="with squares")] * 32
    ),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_query_or_model_is_refused(fault):
    with pytest.raises(ValueError):
        MALFORMED[fault]()


def test_counts_are_given_only_over_bins():
    with pytest.raises(Refused):
        answer(random_site(20, 2), histogram(view=TRAIN))
