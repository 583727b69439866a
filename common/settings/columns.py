"""The names of each feature family's columns, for a coordinator that never sees an image."""

HARALICK = (
    *("energy", "contrast", "correlation", "sum-of-squares", "homogeneity"),
    *("sum-average", "sum-variance", "sum-entropy", "entropy"),
    *("difference-variance", "difference-entropy"),
    *("information-1", "information-2", "maximal-correlation"),
)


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
    "reader-score": ("score",),
}
