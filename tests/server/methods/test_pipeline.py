"""Cross-validation, combiners, explanations, and what the coordinator refrains from asking."""

import threading

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from mammofed.common import wire
from mammofed.common.errors import UserError
from mammofed.common.predictors.ensemble import Ensemble
from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.evaluation import Count
from mammofed.common.queries.view import TRAIN
from mammofed.common.settings import load_settings
from mammofed.common.settings.columns import COLUMNS
from mammofed.server.methods.asking import Asker, together
from mammofed.server.pipeline import fit, run_study
from support import Matrix, dataset_of, on_table, skewed_table, table_sites


def table_of(outcome, title):
    return next(table for table in outcome.trace.tables if table.title.startswith(title))


def test_cross_validation_selects_inside_the_folds_as_scikit_learn_does():
    _, y, site, split = skewed_table(rows=240)
    x = np.random.default_rng(0).normal(size=(240, 500)).astype(np.float32)
    classical = {"folds": 4, "select": "f-test", "keep": 10}
    found = on_table(run_study, x, y, site, split, classical=classical)
    with table_sites(x, y, 0 * site, split) as (study, gates):
        dataset = dataset_of(gates["site-0"], study)
    expected = []
    for n in range(4):
        rest, fold = (dataset.rows(TRAIN.fold(4, n, inside)).index for inside in (False, True))
        pooled = make_pipeline(SelectKBest(k=10), LinearDiscriminantAnalysis())
        scores = pooled.fit(x[rest], y[rest]).decision_function(x[fold])
        expected.append(roc_auc_score(y[fold], scores))
    areas = [area for _, area in table_of(found, "Cross-validation").rows]
    assert areas[:4] == pytest.approx(expected, abs=0.005)
    assert areas[4] < 0.65  # on noise, selection outside the folds would give about 0.8


def test_folds_and_bootstrap_weights_follow_the_patient_alone():
    x, y, site, split = skewed_table(rows=600)
    split[:], patient = "train", np.arange(600) // 2
    view = TRAIN.fold(3, 1, True).model_copy(update={"resample": 7})
    found = []
    for kept in slice(None), slice(200, None):
        own = (column[kept] for column in (x, y, 0 * site, split, patient))
        with table_sites(*own) as (study, gates):
            rows = dataset_of(gates["site-0"], study).rows(view)
        ids = rows.dataset.patients[rows.patient].astype(int)
        found.append(dict(zip(ids, rows.weights, strict=True)))
        assert len(rows) == 2 * len(found[-1])
    assert found[1] == {n: weight for n, weight in found[0].items() if n >= 100}
    assert 80 < len(found[0]) < 120 and 0.7 < np.mean([*found[0].values()]) < 1.3


@pytest.mark.parametrize(
    ("classical", "message"),
    [
        ({"folds": 10}, "Too few training patients for 10 folds"),
        ({"select": "permutation"}, "permutation needs 20 training patients"),
        ({"missing": "em"}, "EM can fill in at most"),
    ],
)
def test_a_cohort_too_small_for_a_setting_is_told_so(classical, message):
    x, *rest = skewed_table(rows=60, width=30)
    x[0] = x[1] = x[2] = np.nan
    with pytest.raises(UserError, match=message):
        on_table(fit, x, *rest, classical=classical)


@pytest.mark.parametrize(
    ("classical", "message"),
    [
        ({"select": "mRMR"}, "did you mean 'mrmr'"),
        ({"classifier": "svm"}, "Unknown classifier 'svm'"),
        ({"members": ["cascade"]}, "Unknown member 'cascade'"),
        ({"min_leaf": 1}, "classical.min_leaf cannot be 1"),
    ],
)
def test_a_wrong_setting_is_named(classical, message):
    with pytest.raises(UserError, match=message):
        load_settings(classical=classical)


@pytest.mark.parametrize("model", ["lda", "logistic", "knn", "gaussian-nb"])
def test_the_one_patient_of_a_class_enters_no_sum(model):
    x, y, site, split = skewed_table(classes=4)
    lone, *others = np.flatnonzero((y == 3) & (split == "train"))
    y[others] = 2
    moved = x.copy()
    moved[lone] *= -3
    a, b = (on_table(run_study, own, y, site, split, model=model) for own in (x, moved))
    assert wire.digest(a.model) == wire.digest(b.model)
    assert "never predicts density 4" in a.trace.notes[0]


def test_a_feature_that_one_patient_has_enters_no_sum():
    x, y, site, split = (np.repeat(own, 4, axis=0) for own in skewed_table(rows=150))
    patient, digests = np.arange(600) // 4, set()
    for value in 3.0, 700.0:
        x[:, 0] = np.where(patient == patient[split == "train"][0], value, np.nan)
        found = on_table(run_study, x, y, site, split, patient)
        digests.add(wire.digest(found.model))
    assert len(digests) == 1 and "1 features were left out" in found.trace.notes[0]


@pytest.mark.parametrize(("select", "left_out"), [("f-test", False), ("forward", True)])
def test_a_feature_that_is_rare_within_a_wrappers_folds_is_left_out(select, left_out):
    x, y, site, split = skewed_table()
    x[np.flatnonzero((y == 1) & (split == "train"))[4:], 0] = np.nan
    found = on_table(run_study, x, y, site, split, classical={"select": select})
    assert any("1 features were left out" in note for note in found.trace.notes) == left_out


def test_with_folds_no_product_is_wider_than_half_a_folds_patients():
    found = on_table(run_study, *skewed_table(rows=300, width=60), classical={"folds": 5})
    assert len(found.model.predictor.weight) <= found.counts["train"].patients / 5 / 2


def test_wide_features_are_narrowed_to_what_the_smallest_site_allows():
    x, y, site, split = skewed_table(rows=400, width=100)
    site = np.where(np.arange(400) < 12, 0, 1 + site % 2)
    found = on_table(run_study, x, y, site, split)
    assert len(found.model.predictor.weight) == 32
    assert "kept 32 of 100 features" in found.trace.notes[0]


@pytest.mark.parametrize("model", ["tree", "id3"])
def test_no_rule_describes_fewer_patients_than_a_leaf_needs(model):
    x, y, site, split = (np.repeat(own, 6, axis=0) for own in skewed_table(rows=150))
    patient, classical = np.arange(900) // 6, {"prune": "none", "min_leaf": 5, "depth": 8}
    tree, _ = on_table(fit, x, y, site, split, patient, model=model, classical=classical)
    said = tree.logits(Matrix(x[split == "train"]))[:, 1]
    leaves = tree.branches.leaves(Matrix(x[split == "train"]).features(tree.steps))[:, 0]
    parents = tree.value[tree.branches.ways > 1, 1]
    small = np.bincount(leaves)[leaves] < 5 * 6
    assert len(set(said)) > 3
    assert np.isclose(np.exp(said[small, None]), parents).any(axis=1).all()


def test_rules_are_in_the_features_own_names_and_units():
    x, _, site, split = skewed_table(rows=900, width=14)
    x[:, 1] = np.random.default_rng(0).uniform(1000, 2000, 900)
    found = on_table(run_study, x, (x[:, 1] > 1500) * 1, site, split, model="tree")
    rule, _, _, malignant = table_of(found, "Rules").rows[-1]
    name, sign, limit = rule.split()
    assert (name, sign) == ("glcm/contrast", ">") and abs(float(limit) - 1500) < 80
    assert malignant > 0.95


def test_winnowing_drops_noise_and_keeps_what_helps():
    _, y, site, split = skewed_table(rows=600)
    x = np.random.default_rng(0).normal(size=(600, 14)) + np.outer(y, np.arange(14) >= 12)
    found = on_table(run_study, x, y, site, split, model="c5")
    branches = found.model.predictor.branches
    used = set(branches.column[branches.ways > 1])
    assert {12, 13} <= used and len(used) <= 7


def test_the_rules_of_combination_on_a_worked_case():
    members = [Linear(weight=np.eye(3)[:, [n]], bias=np.zeros(1)) for n in range(3)]
    chances = np.array([[0.99, 0.4, 0.4], [0.6, 0.05, 0.7], [0.6, 0.6, 0.2]])

    def combined(rule, weights):
        model = Ensemble(members=members, rule=rule, weights=np.array(weights))
        return softmax(model.logits(Matrix(np.log(chances / (1 - chances)))), axis=1)[:, 1]

    assert (combined("vote", [1, 1, 1]) > 0.5).tolist() == [False, True, True]
    assert (combined("vote", [1, 1, 3]) > 0.5).tolist() == [False, True, False]
    assert combined("mean", [2, 1, 1]) == pytest.approx(chances @ [0.5, 0.25, 0.25])
    assert combined("cascade", [0.9] * 3) == pytest.approx([0.99, 0.05, 0.2])


def test_members_fitted_side_by_side_are_those_fitted_alone():
    table, names = skewed_table(), ["logistic", "zero-r", "knn"]
    vote = on_table(run_study, *table, model="weighted-vote", classical={"members": names})
    alone = [on_table(run_study, *table, model=name) for name in names]
    members, weights = vote.model.predictor.members, vote.model.predictor.weights
    assert [*map(wire.digest, members)] == [wire.digest(own.model.predictor) for own in alone]
    assert vote.rounds == max(own.rounds for own in alone) + 1
    assert weights[1] < 0.1 * weights[0]


def test_the_expert_on_the_informative_family_gets_the_weight():
    _, y, site, split = skewed_table(rows=600)
    x = np.random.default_rng(0).normal(size=(600, len(COLUMNS["glcm"]) + len(COLUMNS["glrlm"])))
    x[:, -1] += 2 * y
    features = {"extract": ["glcm", "glrlm"]}
    found = on_table(run_study, x, y, site, split, model="experts", features=features)
    names = [row[0] for row in table_of(found, "On validation").rows]
    assert names == ["logistic on glcm", "logistic on glrlm"]
    assert found.model.predictor.weights[1] > 0.9


def test_a_reader_who_sees_something_else_improves_the_model():
    _, y, site, split = skewed_table(rows=1500)
    x = np.random.default_rng(0).normal(size=(1500, len(COLUMNS["glcm"]) + 1))
    x[:, 0] += 1.2 * y
    x[:, -1] = np.clip(np.round(x[:, -1] + 2.5 + 1.2 * y), 1, 5)
    options = {"model": "with-reader", "features": {"extract": ["glcm", "reader-score"]}}
    mixed = on_table(run_study, x, y, site, split, **options)
    x[:, -1] = np.nan
    alone = on_table(run_study, x, y, site, split, **options)
    assert mixed.evaluation.figures["auc"] > alone.evaluation.figures["auc"] + 0.03
    assert "no reader_score" in alone.trace.notes[0]


def test_a_failure_ends_every_job_that_runs_beside_it():
    threads = []

    def endless(fed):
        threads.append(threading.current_thread())
        for n in range(10):
            fed.sum(Count(view=TRAIN.fold(10, n, True)))
        raise AssertionError("the job went on")

    def failing(fed):
        fed.sum(Count(view=TRAIN))
        raise UserError("no")

    with pytest.raises(UserError):
        together(Asker(load_settings(), 1, lambda queries: [0] * len(queries)), [endless, failing])
    threads[0].join(5)
    assert not threads[0].is_alive()
