"""Federated fits against scikit-learn and worked cases on the pooled rows."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import pearsonr
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import f_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss, mutual_info_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from mammofed.common.predictors.steps import RandomFeatures, transform
from mammofed.common.queries.view import TRAIN
from mammofed.server.methods.classifiers.gaussian import SMOOTHING
from mammofed.server.pipeline import fit, run_study
from support import Matrix, dataset_of, on_table, skewed_table, table_sites

both_tasks = pytest.mark.parametrize("classes", [2, 4])


def fitted(table, model, **classical):
    return on_table(fit, *table, model=model, classical=classical)[0]


def training(table, steps=()):
    x, y, _, split = table
    return transform(x[split == "train"].astype(float), steps), y[split == "train"]


def chances(predictor, x):
    return softmax(predictor.logits(Matrix(x)), axis=1)


def selection(table, select, **classical):
    """The columns kept, and the table that explains them."""
    options = {"model": "gaussian-nb", "classical": {"select": select, **classical}}
    found = on_table(run_study, *table, **options)
    return found.model.predictor.steps[1].columns.tolist(), found.trace.tables[0]


PROBABILITIES = {
    "zero-r": DummyClassifier(),
    "gaussian-nb": GaussianNB(var_smoothing=SMOOTHING),
    "lda": LinearDiscriminantAnalysis(solver="lsqr"),
    "logistic": LogisticRegression(C=1 / 5, tol=1e-10, max_iter=1000),
}


@both_tasks
@pytest.mark.parametrize("model", PROBABILITIES)
def test_probabilities(model, classes):
    x, *_ = table = skewed_table(classes=classes)
    x[::11, 1] = np.nan
    pooled = make_pipeline(SimpleImputer(), StandardScaler(), PROBABILITIES[model])
    expected = pooled.fit(*training(table)).predict_proba(x.astype(float))
    assert np.allclose(chances(fitted(table, model, l2=5), x), expected, atol=1e-4)


def test_logistic_on_more_features_than_patients_with_its_chosen_penalty():
    x, *_ = table = skewed_table(rows=200, width=300)
    found = on_table(run_study, *table, model="deep-logistic")
    l2 = float(next(n for n in found.trace.notes if "(l2)" in n).split()[-1].rstrip("."))
    pooled = make_pipeline(StandardScaler(), LogisticRegression(C=1 / l2, tol=1e-10, max_iter=999))
    expected = pooled.fit(*training(table)).predict_proba(x.astype(float))
    assert np.allclose(chances(found.model.predictor, x), expected, atol=1e-3)


@both_tasks
def test_hotelling_is_lda_with_equal_priors(classes):
    x, *_ = table = skewed_table(classes=classes)
    pooled = LinearDiscriminantAnalysis("lsqr", shrinkage=0.2, priors=np.full(classes, 1 / classes))
    expected = make_pipeline(StandardScaler(), pooled).fit(*training(table)).predict_proba(x)
    assert np.allclose(chances(fitted(table, "hotelling"), x), expected, atol=1e-4)


MARGINS = {
    # liblinear penalises the intercept, which a large scaling makes negligible.
    "linear-svm": [LinearSVC(C=1 / 5, dual=False, tol=1e-12, intercept_scaling=300)],
    "ls-svm": [PCA(4), RidgeClassifier(alpha=5)],
}


@both_tasks
@pytest.mark.parametrize("model", MARGINS)
def test_margins(model, classes):
    x, *_ = table = skewed_table(classes=classes)
    pooled = make_pipeline(StandardScaler(), *MARGINS[model]).fit(*training(table))
    logits = fitted(table, model, l2=5, components=4).logits(Matrix(x))
    found = (logits[:, 1] - logits[:, 0]) / 2 if classes == 2 else logits
    found = found / 2 if (model, classes) == ("linear-svm", 4) else found
    assert np.allclose(found, pooled.decision_function(x.astype(float)), atol=1e-3)


def test_random_features_approach_the_rbf_kernel():
    x = np.random.default_rng(0).normal(size=(30, 5))
    z = RandomFeatures(kernel="rbf", width=1024, gamma=0.1, seed=0).apply(x)
    assert np.abs(z @ z.T / 1024 - rbf_kernel(x, gamma=0.1)).mean() < 0.03


@pytest.mark.parametrize(
    ("model", "classical"),
    [(name, {}) for name in ("rbf-svm", "sigmoid-svm", "ann", "knn", "bagging", "random-forest")]
    + [("random-split-forest", {}), ("rbf-svm", {"project": "gradient", "components": 2})],
)
def test_nonlinear_models_learn_a_ring_that_no_line_separates(model, classical):
    x, _, site, split = skewed_table(rows=900, width=3)
    x = np.random.default_rng(0).normal(size=x.shape).astype(np.float32)
    y = (np.hypot(x[:, 0], x[:, 1]) > 1.2).astype(int)
    found = on_table(run_study, x, y, site, split, model=model, classical=classical)
    assert found.evaluation.figures["auc"] > 0.85


@both_tasks
def test_frequency_nb_on_the_shared_bins(classes):
    x, *_ = table = skewed_table(classes=classes)
    model = fitted(table, "frequency-nb", bins=5)
    pooled = CategoricalNB(alpha=1, min_categories=5).fit(*training(table, model.steps))
    expected = pooled.predict_proba(Matrix(x).features(model.steps))
    assert np.allclose(chances(model, x), expected, atol=1e-6)


def test_bins_hold_about_equal_numbers_of_skewed_values():
    x, *rest = skewed_table(rows=1000)
    table = np.exp(x / x.std(axis=0)), *rest
    bins, _ = training(table, fitted(table, "one-r", bins=4).steps)
    assert np.allclose([np.bincount(own) / len(bins) for own in bins.T], 0.25, atol=0.02)


@both_tasks
def test_one_r_takes_the_feature_with_the_fewest_errors(classes):
    table = skewed_table(classes=classes)
    model = fitted(table, "one-r", bins=4)
    bins, y = training(table, model.steps)
    right = [sum(np.bincount(y[own == b]).max() for b in range(4)) for own in bins.T]
    assert (model.logits(Matrix(training(table)[0])).argmax(axis=1) == y).sum() == max(right)


@both_tasks
def test_the_tree_divides_the_patients_as_scikit_learn_does(classes):
    table = skewed_table(rows=600, classes=classes)
    model = fitted(table, "tree", prune="none", depth=3)
    bins, y = training(table, model.steps)
    pooled = DecisionTreeClassifier(
        criterion="entropy", max_depth=3, min_samples_leaf=10, random_state=0
    )
    ours, theirs = model.branches.leaves(bins)[:, 0], pooled.fit(bins, y).apply(bins)
    assert len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True))) > 4


def test_id3_splits_first_on_the_most_informative_feature():
    table = skewed_table(rows=600)
    model = fitted(table, "id3")
    bins, y = training(table, model.steps)
    assert model.branches.column[0] == np.argmax([mutual_info_score(own, y) for own in bins.T])
    assert model.branches.ways[0] == 4


@pytest.mark.parametrize("prune", ["pessimistic", "validation"])
def test_pruning_removes_splits_on_noise_and_keeps_the_true_one(prune):
    x, y, site, split = skewed_table(rows=900)
    x = np.random.default_rng(2).normal(size=x.shape).astype(np.float32)
    x[:, 4] += 3 * y
    grown, cut = (fitted((x, y, site, split), "tree", prune=how) for how in ("none", prune))
    assert cut.branches.column[0] == 4
    assert 3 <= len(cut.value) < len(grown.value) * 0.7


@both_tasks
def test_adaboost_on_the_shared_bins(classes):
    table = skewed_table(rows=600, classes=classes)
    model = fitted(table, "adaboost", trees=12)
    bins, y = training(table, model.steps)
    stump = DecisionTreeClassifier(criterion="entropy", max_depth=1, min_samples_leaf=10)
    pooled = AdaBoostClassifier(stump, n_estimators=12, random_state=0).fit(bins, y)
    assert np.allclose(model.value[model.branches.roots].max(axis=1), pooled.estimator_weights_)
    assert (model.logits(Matrix(training(table)[0])).argmax(axis=1) == pooled.predict(bins)).all()


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "minkowski", "hamming"])
def test_knn_is_scikit_learns_on_the_prototypes(distance):
    x, *_ = table = skewed_table(width=40)
    # Hamming distances tie, and with every prototype voting no tie matters.
    k = 100 if distance == "hamming" else 3
    model = fitted(table, "knn", distance=distance, neighbours=k)
    k = min(k, len(model.points))
    pooled = KNeighborsClassifier(k, weights="distance", metric=distance, p=3, algorithm="brute")
    votes = pooled.fit(model.points, model.label).predict_proba(Matrix(x).features(model.steps))
    assert np.allclose(chances(model, x), (k * votes + model.prior) / (k + 1), atol=1e-6)


def test_em_recovers_values_that_correlated_features_imply():
    x, *rest = skewed_table(rows=900, width=4)
    x[:, 0] = x[:, 1] / x[:, 1].std() + np.random.default_rng(0).normal(0, 0.1, len(x))
    truth, gone = x[:, 0].astype(float), x[:, 1] > np.quantile(x[:, 1], 0.8)
    x[gone, 0] = np.nan
    complete = fitted((x, *rest), "lda", missing="em").steps[0]
    filled = complete.apply(x)[:, 0] * complete.scale.scale[0] + complete.scale.mean[0]
    assert np.abs(filled - truth)[gone].mean() < 0.12
    assert complete.scale.mean[0] == pytest.approx(truth[rest[2] == "train"].mean(), abs=0.02)


def test_limits_and_scales_from_bins_are_near_the_exact_quantiles():
    table = skewed_table(rows=1500)
    z = StandardScaler().fit_transform(training(table)[0])
    least, low, median, high, most = np.quantile(z, [0, 0.25, 0.5, 0.75, 1], axis=0)
    clip = fitted(table, "lda", outliers="clip").steps[1]
    robust, span = (fitted(table, "lda", scaling=how).steps[1] for how in ("robust", "range"))
    assert np.allclose(clip.high, high + 1.5 * (high - low), atol=0.1)
    assert np.allclose([robust.mean, robust.scale], [median, high - low], atol=0.04)
    assert np.allclose([span.mean, span.mean + span.scale], [least, most], atol=0.16)


def test_factor_analysis():
    _, y, site, split = skewed_table(rows=600)
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 2)) @ random.normal(size=(2, 8)) + random.normal(size=(600, 8))
    table = x.astype(np.float32), y, site, split
    steps = fitted(table, "lda", project="factor-analysis", components=2).steps
    pooled = FactorAnalysis(2, tol=1e-10, svd_method="lapack", max_iter=5000)
    expected = pooled.fit_transform(training(table, steps[:1])[0])
    assert np.allclose(np.abs(training(table, steps)[0]), np.abs(expected), atol=1e-3)


def _divergence(a, b):
    one_way = [((p.var() + (p.mean() - q.mean()) ** 2) / q.var() - 1) for p, q in [(a, b), (b, a)]]
    return sum(one_way) / 2


def _within(a, b):
    return len(a) * a.var() + len(b) * b.var()


def _apart(a, b):
    return ((a[:, None] - b) ** 2).mean()


# From one standardised feature's values in each of two classes.
FILTERS = {
    "pearson": lambda a, b: abs(pearsonr(np.r_[a, b], np.r_[0 * a, 0 * b + 1])[0]),
    "f-test": lambda a, b: f_classif(np.r_[a, b][:, None], np.r_[0 * a, 0 * b + 1])[0][0],
    "mahalanobis": lambda a, b: (a.mean() - b.mean()) ** 2 * (len(a) + len(b)) / _within(a, b),
    "scatter": lambda a, b: (a.mean() ** 2 + b.mean() ** 2) * (len(a) + len(b)) / _within(a, b),
    "divergence": _divergence,
    "direct": lambda a, b: _apart(a, b) - (_apart(a, a) + _apart(b, b)) / 2,
}


@pytest.mark.parametrize("name", FILTERS)
def test_filter_scores(name):
    table = skewed_table()
    x, y = training(table)
    z = StandardScaler().fit_transform(x)
    expected = np.array([FILTERS[name](own[y == 0], own[y == 1]) for own in z.T])
    kept, explained = selection(table, name, keep=4)
    assert kept == np.argsort(-expected)[:4].tolist()
    assert np.allclose([score for _, score in explained.rows], expected[kept], rtol=1e-5)


def test_mutual_information_on_the_shared_bins():
    table = skewed_table()
    bins, y = training(table, fitted(table, "one-r", bins=8).steps)
    kept, explained = selection(table, "mutual-information")
    expected = [mutual_info_score(bins[:, column], y) for column in kept]
    assert np.allclose([score for _, score in explained.rows], expected)


def test_relief_and_thornton_at_one_site():
    x, y, site, split = skewed_table()
    table = x, y, 0 * site, split
    z, y = StandardScaler().fit_transform(training(table)[0]), training(table)[1]
    gaps = np.abs(z[:, None] - z) + np.diag(np.full(len(z), 1e6))[..., None]
    distance, same, row = (gaps**2).sum(axis=2), y[:, None] == y, np.arange(len(z))
    hit, miss = (np.where(own, distance, np.inf).argmin(axis=1) for own in (same, ~same))
    expected = {
        "relief": (gaps[row, miss] - gaps[row, hit]).mean(axis=0),
        "thornton": (y[gaps.argmin(axis=1)] == y[:, None]).mean(axis=0),
    }
    for name, scores in expected.items():
        kept, explained = selection(table, name)
        assert np.allclose([score for _, score in explained.rows], scores[kept], atol=1e-6)


@pytest.mark.parametrize("name", ["mrmr", "mrmr-f", "forward", "exhaustive", "genetic", "hybrid"])
def test_a_copy_of_a_chosen_feature_is_passed_over(name):
    x, y, site, split = skewed_table(rows=900)
    x = np.random.default_rng(3).normal(size=x.shape) + np.outer(y, [1.2, 0, 0, 1, 0, 0])
    x[:, 1] = x[:, 0] + x[:, 1] / 100
    table = x.astype(np.float32), y, site, split
    assert sorted(selection(table, "f-test", keep=2)[0]) == [0, 1]
    assert sorted(selection(table, name, keep=2)[0]) in ([0, 3], [1, 3])


def test_exhaustive_search_finds_scikit_learns_best_subset_on_the_same_folds():
    x, y, site, split = table = skewed_table()
    with table_sites(x, y, 0 * site, split) as (study, gates):
        dataset = dataset_of(gates["site-0"], study)
        folds = [
            [dataset.rows(TRAIN.fold(5, n, inside)).index for inside in (False, True)]
            for n in range(5)
        ]
    z = StandardScaler().fit_transform(x.astype(float))

    def loss(subset):
        own, total = z[:, subset], 0
        for rest, fold in folds:
            lda = LinearDiscriminantAnalysis(solver="lsqr").fit(own[rest], y[rest])
            total += log_loss(y[fold], lda.predict_proba(own[fold]), normalize=False)
        return total

    best = min((s for size in (1, 2) for s in combinations(range(6), size)), key=loss)
    assert sorted(selection(table, "exhaustive", keep=2)[0]) == list(best)
