"""Every classical model on real data: federated beside scikit-learn on the pooled features.

    MAMMOFED_DATA=... python tests/benchmarks/classical_table.py [MODEL...]

The peer is scikit-learn, from the `test` extra. The first run also extracts the features, of
which VGG-16's, for `gardezi`, take several minutes. Seconds are CPU time on cached features.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from mammofed.client.dataset import Dataset
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.client.splits import labelled_cohort
from mammofed.common import metrics
from mammofed.common.catalog import METHODS
from mammofed.common.settings import load_settings
from mammofed.common.storage import cache_folder
from mammofed.server.pipeline import run_study
from mammofed.server.simulation.hospitals import federate, hospitals
from mammofed.server.simulation.partitions import partition

DATA = {
    "cbis-mass-crops": {"simulation": {"sites": 4}},
    # The default test share would hold only a few malignant regions.
    "mini-mias": {"simulation": {"sites": 3}, "images": {"unit": "lesion"}, "split": {"test": 0.4}},
}


def peers(outcome, width, patients):
    """By classifier: scikit-learn's candidates, among which the validation patients choose.

    An exact method's peer gets the same penalty and the same F-test, so the two should agree.
    """
    settings = outcome.study.settings.classical
    chosen = [float(n.split()[-1].rstrip(".")) for n in outcome.trace.notes if "(l2)" in n]
    narrow = [int(n.split()[3]) for n in outcome.trace.notes if n.startswith("The F-test kept")]
    l2, kept = (
        chosen[0] if chosen else width / 3,
        narrow[0] if narrow else min(width, patients // 2),
    )

    def tree(depth):
        return DecisionTreeClassifier(criterion="entropy", max_depth=depth, min_samples_leaf=10)

    def narrowed(*steps):
        return make_pipeline(SelectKBest(k=kept), *steps)

    def lda(priors=None):
        # Unshrunk, lsqr would fit the rounding that is all that sets collinear features apart.
        solver = "lsqr" if settings.shrinkage else "svd"
        return narrowed(LinearDiscriminantAnalysis(solver, settings.shrinkage or None, priors))

    logistic = LogisticRegression(C=1 / l2, tol=1e-7, max_iter=2000)
    svm = LinearSVC(C=1 / l2, dual=False, intercept_scaling=100, tol=1e-6)
    bayes, knn = GaussianNB(var_smoothing=1e-3), KNeighborsClassifier(9, weights="distance")
    extra = ExtraTreesClassifier(200, max_features=1, max_depth=5)
    panel = [logistic, lda(), bayes, knn, extra]
    vote = VotingClassifier([(str(n), member) for n, member in enumerate(panel)], voting="soft")
    components = min(settings.components, kept)
    return {
        "zero-r": [DummyClassifier()],
        "gaussian-nb": [bayes],
        "lda": [lda()],
        "hotelling": [lda([0.5, 0.5])],
        "ls-svm": [narrowed(PCA(components, svd_solver="full"), RidgeClassifier(kept))],
        "logistic": [logistic],
        "linear-svm": [svm],
        "rbf-svm": [SVC(C=c, gamma=settings.gamma / width) for c in (0.3, 1, 3, 10)],
        "sigmoid-svm": [SVC(C=c, kernel="sigmoid", gamma=0.2 / width) for c in (0.3, 1, 3, 10)],
        "ann": [MLPClassifier([16], "tanh", solver="lbfgs", alpha=l2, max_iter=100)],
        "knn": [knn],
        "one-r": [tree(1)],
        "frequency-nb": [make_pipeline(KBinsDiscretizer(8, encode="ordinal"), CategoricalNB())],
        "id3": [tree(depth) for depth in (2, 3, 4, 5)],
        "tree": [tree(depth) for depth in (2, 3, 4, 5)],
        "c5": [AdaBoostClassifier(tree(4), n_estimators=10)],
        "adaboost": [AdaBoostClassifier(tree(1))],
        "bagging": [BaggingClassifier(tree(5), 25)],
        "random-forest": [
            RandomForestClassifier(criterion="entropy", max_depth=6, min_samples_leaf=10)
        ],
        "random-split-forest": [extra],
        "majority-vote": [vote],
        "weighted-vote": [vote],
        "best-of": (
            [make_pipeline(SelectKBest(k=20), own) for own in (svm, logistic, tree(5), knn)]
            if settings.select == "mrmr"
            else [*panel, vote]
        ),
    }.get(outcome.study.settings.method.classifier, [])


def pooled_auc(outcome, dataset):
    x, y = dataset.inputs.raw.astype(float), dataset.y
    train, validation, test = (dataset.split == name for name in ("train", "validation", "test"))
    scaling = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    x, best = scaling.fit(x[train]).transform(x), None
    for peer in peers(outcome, x.shape[1], round(outcome.counts["train"].patients)):
        seeds = {key: 0 for key in peer.get_params() if key.endswith("random_state")}
        peer = clone(peer).set_params(**seeds).fit(x[train], y[train])
        if hasattr(peer, "decision_function"):
            odds = peer.decision_function(x)
        else:
            odds = np.diff(np.log(peer.predict_proba(x) + 1e-18))[:, 0]
        merit = roc_auc_score(y[validation], odds[validation])
        best = max(best or (merit, odds), (merit, odds), key=lambda pair: pair[0])
    if best is None:
        return "none"
    logits = np.c_[0 * y, best[1]][test]
    bins, _ = metrics.tally(logits, y[test])
    influence = metrics.influence(bins).ravel()[metrics.cells(logits, y[test])].sum(axis=1)
    variance = metrics.squares_by_patient(influence, dataset.patient[test])
    area, rarer = metrics.auc(bins), outcome.counts["test"].patients_by_class.min()
    return shown(area, metrics.interval(area, variance, rarer))


def shown(area, interval):
    return f"{area:.3f} ({interval[0]:.2f}-{interval[1]:.2f})"


def main():
    warnings.simplefilter("ignore")
    cache = Cache(cache_folder())
    models = sys.argv[1:] or [name for name, own in METHODS.items() if own.family == "classical"]
    for name, options in DATA.items():
        folder, samples = Path(os.environ["MAMMOFED_DATA"]) / name, None
        print(f"\n{name}, {options['simulation']['sites']} sites\n")
        print("| Model | Federated AUC | Pooled scikit-learn | Accuracy | Rounds | Seconds |")
        print("|---|---|---|---|---|---|")
        for model in models:
            settings = load_settings(model=model, **options)
            if samples is None:
                cohort = load_cohort(folder, settings.images, cache)
                samples = labelled_cohort(cohort, settings, folder).samples
            with hospitals(settings, {"pooled": samples}, cache) as (study, _):
                dataset = Dataset(study, samples, cache)
            assert len(dataset.inputs.raw) == len(samples)  # extracts what the cache lacks
            started = time.process_time()
            outcome = federate(run_study, settings, partition(samples, settings), cache)
            seconds, figures = time.process_time() - started, outcome.evaluation.figures
            cells = [
                f"`{model}`",
                shown(figures["auc"], figures["auc_ci"]),
                pooled_auc(outcome, dataset),
                f"{figures['accuracy']:.2f}",
                str(outcome.rounds),
                f"{seconds:.1f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
        sizes = [f"{own.patients:.0f} {split}" for split, own in outcome.counts.items()]
        others, malignant = outcome.counts["test"].rows_by_class
        tested = f"{malignant:.0f} of the {others + malignant:.0f} test regions are malignant"
        print(f"\nPatients: {', '.join(sizes)}. {tested}.")


if __name__ == "__main__":
    main()
