"""Every method by name, with what it may ask of a site. Hospitals enforce these declarations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

Release = Literal["weights", "metrics", "statistics"]
Fidelity = Literal["exact", "binned", "approximate", "substitute"]  # from most faithful to least

# For each kind of query: its release class, and in plain words what a site gives out.
QUERIES: dict[str, tuple[Release, str]] = {
    "count": ("metrics", "numbers of patients and images in each class"),
    "room": ("metrics", "roughly how many features the site will give products of"),
    "moments": ("weights", "sums of features and of their products"),
    "gradient": ("weights", "the summed loss and gradient of a linear model"),
    "backprop": ("weights", "the summed loss and gradient of a small network on features"),
    "centres": ("weights", "sums of features over groups of at least five patients"),
    "leaves": ("weights", "numbers of images in the leaves of random trees, small leaves left out"),
    "reference": ("weights", "features of built-in synthetic images, from no patient"),
    "train": ("weights", "the change in a network's weights after local training"),
    "histogram": ("statistics", "counts of feature values in bins, some of single patients"),
    "neighbours": ("statistics", "sums of differences between each image and its nearest ones"),
    "expectation": ("statistics", "sums of products of features, with missing values filled in"),
    "losses": ("metrics", "the summed loss of each of some linear models"),
    "score": ("metrics", "counts of the model's scores, in bins"),
    "spread": ("metrics", "one sum of squares for the AUC's interval"),
    "summary": ("metrics", "the site's own AUC, sensitivity and like figures"),
}
EVALUATION = ("count", "score", "spread", "summary")


@dataclass(frozen=True)
class Part:
    """A classifier, or a step before one."""

    fidelity: Fidelity
    fit: str  # "module:function" under mammofed.server.methods, loaded only when used
    asks: tuple[str, ...] = ()  # besides PREPARATION
    summary: str = ""
    private_fit: str | None = None  # as `fit`, under differential privacy
    members: tuple[str, ...] = ()  # the classifiers that a combiner joins by default


@dataclass(frozen=True)
class Method:
    summary: str
    family: Literal["classical", "network"]
    fidelity: Fidelity
    fit: str  # "module:function" under mammofed.server.methods, loaded only when used
    asks: tuple[str, ...]  # besides EVALUATION
    private_fit: str | None = None  # as `fit`, under differential privacy
    defaults: Mapping[str, Any] = field(default_factory=dict)
    classifier: str | None = None  # of a classical method

    @property
    def queries(self) -> tuple[str, ...]:
        return (*self.asks, *EVALUATION)

    @property
    def releases(self) -> list[Release]:
        return list(dict.fromkeys(QUERIES[kind][0] for kind in self.queries))

    def using(self, classifier: str, others: Iterable[Part]) -> Self:
        """This method as it runs with that classifier, and with these steps and members."""
        parts = [CLASSIFIERS[classifier], *others]
        asks = {*PREPARATION, *(kind for part in parts for kind in part.asks)}
        swapped = f"{self.summary} (classifier: {classifier})"
        return replace(
            self,
            summary=self.summary if classifier == self.classifier else swapped,
            fidelity=max((part.fidelity for part in parts), key=get_args(Fidelity).index),
            asks=tuple(kind for kind in QUERIES if kind in asks),
            private_fit=parts[0].private_fit,
            classifier=classifier,
        )


PREPARATION = ("room", "moments")
_DESCENT, _COUNTS = ("gradient", "losses"), ("histogram",)
_PANEL = ("logistic", "lda", "gaussian-nb", "knn", "random-split-forest")

CLASSIFIERS: dict[str, Part] = {
    "zero-r": Part(
        "exact",
        "classifiers.gaussian:zero_r",
        summary="ZeroR: always the commonest class, as a baseline",
        private_fit="private.bayes:zero_r",
    ),
    "gaussian-nb": Part(
        "exact",
        "classifiers.gaussian:gaussian_nb",
        summary="Gaussian naive Bayes",
        private_fit="private.bayes:gaussian_nb",
    ),
    "lda": Part(
        "exact",
        "classifiers.gaussian:lda",
        summary="Linear discriminant analysis on GLCM texture",
        private_fit="private.discriminant:lda",
    ),
    "hotelling": Part("exact", "classifiers.gaussian:hotelling", summary="The Hotelling observer"),
    "ls-svm": Part("exact", "classifiers.gaussian:ls_svm", summary="PCA and a least-squares SVM"),
    "logistic": Part(
        "exact",
        "classifiers.margins:logistic",
        _DESCENT,
        "Logistic regression",
        private_fit="private.logistic:logistic",
    ),
    "linear-svm": Part(
        "exact",
        "classifiers.margins:linear_svm",
        _DESCENT,
        "Linear SVM with the squared hinge loss",
        private_fit="private.svm:linear_svm",
    ),
    "rbf-svm": Part(
        "approximate", "classifiers.margins:rbf_svm", _DESCENT, "RBF SVM on random features"
    ),
    "sigmoid-svm": Part(
        "approximate", "classifiers.margins:sigmoid_svm", _DESCENT, "Sigmoid SVM on random features"
    ),
    "ann": Part(
        "approximate",
        "classifiers.perceptron:ann",
        ("backprop", "losses"),
        "A neural network with one hidden layer, on features",
    ),
    "knn": Part(
        "substitute", "classifiers.nearest:knn", ("centres",), "Nearest prototypes, for KNN"
    ),
    "one-r": Part("binned", "classifiers.frequency:one_r", _COUNTS, "OneR: a rule on one feature"),
    "frequency-nb": Part(
        "binned", "classifiers.frequency:frequency_nb", _COUNTS, "Naive Bayes on frequency tables"
    ),
    "id3": Part("binned", "classifiers.trees:id3", _COUNTS, "ID3: a tree with a branch per bin"),
    "tree": Part("binned", "classifiers.trees:tree", _COUNTS, "A pruned binary decision tree"),
    "c5": Part(
        "binned", "classifiers.boosting:c5", _COUNTS, "C5.0-style winnowing and boosted trees"
    ),
    "adaboost": Part("binned", "classifiers.boosting:adaboost", _COUNTS, "AdaBoost on stumps"),
    "bagging": Part("approximate", "classifiers.forests:bagging", _COUNTS, "Bagged trees"),
    "random-forest": Part(
        "approximate", "classifiers.forests:random_forest", _COUNTS, "A random forest"
    ),
    "random-split-forest": Part(
        "approximate",
        "classifiers.forests:random_split_forest",
        ("leaves",),
        "Trees with random splits, which need only leaf totals",
        private_fit="private.forest:random_split_forest",
    ),
    "majority-vote": Part(
        "exact", "combiners:majority_vote", (), "A majority of classifiers", members=_PANEL
    ),
    "weighted-vote": Part(
        "exact", "combiners:weighted_vote", (), "A vote weighted by mistakes", members=_PANEL
    ),
    "best-of": Part(
        "exact", "combiners:best_of", (), "The best of classifiers and their vote", members=_PANEL
    ),
    "experts": Part(
        "exact", "combiners:experts", (), "An expert per feature family", members=("logistic",)
    ),
    "cascade": Part(
        "exact",
        "combiners:cascade",
        (),
        "Classifiers in turn, until one is confident",
        members=("lda", "logistic"),
    ),
    "with-reader": Part(
        "exact",
        "combiners:with_reader",
        _DESCENT,
        "A classifier mixed with the radiologist's score",
        members=("logistic",),
    ),
}

# For each key of [classical] that names a step, in the order in which they run: its choices.
STEPS: dict[str, dict[str, Part]] = {
    "missing": {
        "mean": Part("exact", "preparing.scaling:standardised"),
        "em": Part("exact", "preparing.cleaning:completed", ("expectation",)),
    },
    "outliers": {"clip": Part("binned", "preparing.cleaning:clipped", _COUNTS)},
    "scaling": {
        "robust": Part("binned", "preparing.cleaning:robust", _COUNTS),
        "range": Part("binned", "preparing.cleaning:unit_range", _COUNTS),
    },
    "select": {
        "pearson": Part("exact", "preparing.filters:pearson"),
        "f-test": Part("exact", "preparing.filters:f_test"),
        "mahalanobis": Part("exact", "preparing.filters:mahalanobis"),
        "scatter": Part("exact", "preparing.filters:scatter"),
        "divergence": Part("exact", "preparing.filters:divergence"),
        "mutual-information": Part("binned", "preparing.filters:mutual_information", _COUNTS),
        "relief": Part("substitute", "preparing.filters:relief", ("neighbours",)),
        "thornton": Part("substitute", "preparing.filters:thornton", ("neighbours",)),
        "direct": Part("substitute", "preparing.filters:direct"),
        "permutation": Part("approximate", "preparing.filters:permutation"),
        "mrmr": Part("binned", "preparing.redundancy:mrmr", _COUNTS),
        "mrmr-f": Part("exact", "preparing.redundancy:mrmr_f"),
        "forward": Part("exact", "preparing.wrappers:forward", ("losses",)),
        "exhaustive": Part("exact", "preparing.wrappers:exhaustive", ("losses",)),
        "genetic": Part("exact", "preparing.wrappers:genetic", ("losses",)),
        "hybrid": Part("exact", "preparing.wrappers:hybrid", ("losses",)),
    },
    "project": {
        "pca": Part("exact", "preparing.projection:pca"),
        "factor-analysis": Part("exact", "preparing.projection:factor_analysis"),
        "gradient": Part("approximate", "preparing.projection:gradient", ("backprop", "losses")),
        "random": Part("exact", "preparing.projection:random"),
    },
}

# The first two tell masses apart best, and the others are for the density task.
HANDCRAFTED = {"extract": ["spiculation", "context", "intensity", "glcm"]}


def _classical(summary: str, classifier: str, features: Any, **classical: Any) -> Method:
    defaults = {"features": features, "classical": classical}
    bare = Method(summary, "classical", "exact", "classical:fit", (), None, defaults, classifier)
    members = classical.get("members", CLASSIFIERS[classifier].members)
    steps = [choices[classical[key]] for key, choices in STEPS.items() if key in classical]
    return bare.using(classifier, [*steps, *(CLASSIFIERS[name] for name in members)])


def _plain(classifier: str, features: Any = HANDCRAFTED, **classical: Any) -> Method:
    return _classical(CLASSIFIERS[classifier].summary, classifier, features, **classical)


def _network(summary: str, backbone: str | None, learning_rate: float) -> Method:
    defaults = {
        "images": {"whole_size": [384, 224]},
        "backbone": {"name": backbone} if backbone else {},
        "training": {"learning_rate": learning_rate},
    }
    fit = "fedavg:fedavg"
    return Method(summary, "network", "approximate", fit, ("train",), fit, defaults)


_GARDEZI = _classical(
    "Gardezi et al.: VGG-16 features and an SVM", "linear-svm", {"extract": ["vgg-fc"]}
)
DEFAULT_METHOD = "deep-logistic"
METHODS: dict[str, Method] = {
    "deep-logistic": _classical(
        "Logistic regression on frozen pretrained features", "logistic", {"extract": ["deep"]}
    ),
    "margin-logistic": _classical(
        "Logistic regression on a mass's margin: the best without a network",
        "logistic",
        {"extract": ["spiculation", "context"]},
    ),
    **{name: _plain(name) for name in CLASSIFIERS},
    "lda": _plain("lda", {"extract": ["glcm"]}),
    # So many features need a shrunken covariance.
    **{
        name: _plain(name, shrinkage=0.2)
        for name in ("hotelling", "majority-vote", "weighted-vote", "best-of", "cascade")
    },
    "ls-svm": _plain("ls-svm", project="pca", components=64),
    "with-reader": _plain("with-reader", {"extract": [*HANDCRAFTED["extract"], "reader-score"]}),
    "mohanty": _classical(
        "Mohanty et al.: low-pass, GLCM and GLRLM, C5.0-style trees",
        "c5",
        {"enhance": ["low-pass"], "extract": ["glcm", "glrlm"]},
    ),
    "gardezi": replace(
        _GARDEZI, defaults={**_GARDEZI.defaults, "backbone": {"name": "vgg16.tv_in1k"}}
    ),
    "sadad": _classical(
        "Sadad et al.: FCMRG, LBP-GLCM and LPQ, mRMR, the best of six classifiers",
        "best-of",
        {"segment": "fcmrg", "extract": ["lbp-glcm", "lpq"]},
        select="mrmr",
        members=["linear-svm", "logistic", "lda", "tree", "knn"],
    ),
    "resnet18": _network("ResNet-18, fine-tuned", "resnet18.a1_in1k", 1e-3),
    "resnet50": _network("ResNet-50, fine-tuned", "resnet50.a1_in1k", 1e-3),
    "vgg16": _network("VGG-16 with a pooled head, fine-tuned", "vgg16.tv_in1k", 5e-5),
    "densenet121": _network("DenseNet-121, fine-tuned", "densenet121.tv_in1k", 2e-4),
    "network": _network("Any timm network, fine-tuned: give its name as the model", None, 2e-4),
}
