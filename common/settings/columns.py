"""The names of each feature family's columns, for a coordinator that never sees an image."""

from itertools import product

HARALICK = (
    *("energy", "contrast", "correlation", "sum-of-squares", "homogeneity"),
    *("sum-average", "sum-variance", "sum-entropy", "entropy"),
    *("difference-variance", "difference-entropy"),
    *("information-1", "information-2", "maximal-correlation"),
)


_ZONES = ("core", "edge", "halo", "surround")
_CHANGES = (
    *("mean-change", "deviation-change", "largest-histogram-gap", "histogram-distance"),
    *("log-tissue-ratio", "largest-local-excess", "mean-local-difference"),
    *("log-size-ratio", "compactness-change"),
)


def _grid(*parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple("-".join(words) for words in product(*parts))


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


COLUMNS: dict[str, tuple[str, ...]] = {
    "deep": (),  # as many as the backbone gives
    "vgg-fc": _numbered(4096),
    "glcm": HARALICK,
    "glrlm": (
        *("short-run-emphasis", "log-long-run-emphasis"),
        *("grey-level-nonuniformity", "run-length-nonuniformity", "run-percentage"),
    ),
    "lbp-glcm": HARALICK,
    "lpq": _numbered(256),
    "wavelet": _grid(
        ("level1", "level2", "level3", "level4"),
        ("log-deviation", "entropy"),
        ("horizontal", "vertical", "diagonal"),
    ),
    "intensity": (
        "mean",
        "log-deviation",
        "skewness",
        "log-kurtosis",
        "entropy",
        "p5",
        "p50",
        "p95",
    ),
    "context": (
        *_grid(("mean", "log-deviation", "skewness"), _ZONES),
        *_grid(("contrast",), _ZONES[:-1]),
    ),
    "margin": (
        "acutance",
        *_grid(("sharpness", "step"), ("p10", "p50", "p90")),
        *_grid(("fine", "coarse"), ("convergence", "radial-gradient", "cross-gradient"), _ZONES),
    ),
    "spiculation": (
        *_grid(
            ("lines1", "lines2", "lines3"),
            ("radial", "circling", "coherence", "log-energy"),
            _ZONES,
        ),
        *_grid(
            ("ridges1", "ridges2", "ridges3", "ridges4"),
            ("radial", "bright-radial", "coherence", "convexity", "log-strength"),
            _ZONES,
        ),
    ),
    "shape": (
        *("compactness", "spiculation-index", "fractional-concavity", "fractal-dimension"),
        *("solidity", "elongation", "radius-variation", "log-size"),
    ),
    "bilateral": _CHANGES,
    "temporal": (*_CHANGES, "years"),
    "reader-score": ("score",),
}
