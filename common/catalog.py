"""Every method by name, with what it may ask of a site. Hospitals enforce these declarations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Release = Literal["weights", "metrics", "statistics"]

# For each kind of query: its release class, and in plain words what a site gives out.
QUERIES: dict[str, tuple[Release, str]] = {
    "count": ("metrics", "numbers of patients and images in each class"),
    "moments": ("weights", "sums of features and of their products"),
    "gradient": ("weights", "the summed loss and gradient of a linear model"),
    "train": ("weights", "the change in a network's weights after local training"),
    "score": ("metrics", "counts of the model's scores, in bins"),
    "spread": ("metrics", "one sum of squares for the AUC's interval"),
    "summary": ("metrics", "the site's own AUC, sensitivity and like figures"),
}
EVALUATION = ("count", "score", "spread", "summary")


@dataclass(frozen=True)
class Method:
    summary: str
    family: Literal["classical", "network"]
    fidelity: Literal["exact", "binned", "approximate", "substitute"]
    fit: str  # "module:function" under mammofed.server.methods, loaded only when used
    asks: tuple[str, ...]  # besides EVALUATION
    private_fit: str | None = None  # as `fit`, under differential privacy
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def queries(self) -> tuple[str, ...]:
        return (*self.asks, *EVALUATION)

    @property
    def releases(self) -> list[Release]:
        return list(dict.fromkeys(QUERIES[kind][0] for kind in self.queries))


DEFAULT_METHOD = "deep-logistic"
METHODS: dict[str, Method] = {
    "deep-logistic": Method(
        "Logistic regression on frozen pretrained features",
        "classical",
        "exact",
        "logistic:logistic",
        ("moments", "gradient"),
        private_fit="private.logistic:logistic",
    ),
    "lda": Method(
        "Linear discriminant analysis on GLCM texture",
        "classical",
        "exact",
        "discriminant:lda",
        ("moments",),
        private_fit="private.discriminant:lda",
        defaults={"features": {"extract": ["glcm"]}},
    ),
    "resnet18": Method(
        "ResNet-18 fine-tuned with federated averaging",
        "network",
        "approximate",
        "fedavg:fedavg",
        ("train",),
        private_fit="fedavg:fedavg",
        defaults={"images": {"whole_size": [384, 224]}},
    ),
}
