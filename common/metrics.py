"""Evaluation from counts of scores in bins, which add up across sites as AUCs do not.

`bins` has the shape (curves, 2, bins): negatives and positives for the one curve of a two-class
task, or for each class against the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FIGURES = ("auc", "ap", "ap_11", "sensitivity", "specificity", "f1", "accuracy", "kappa")
# Bins are even in asinh(log odds): fine near zero, and reaching log odds of 45.
BINS, _REACH = 2048, 4.5
_Z95 = 1.959964


def log_odds(logits: NDArray[Any]) -> NDArray[Any]:
    """For each row and curve, the log odds of the curve's class against the rest."""
    classes = logits.shape[1]
    rest = [np.logaddexp.reduce(np.delete(logits, c, axis=1), axis=1) for c in range(classes)]
    return (logits - np.stack(rest, axis=1))[:, 1 if classes == 2 else 0 :]


def probability(odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -odds))


def edges(bins: int = BINS) -> NDArray[Any]:
    """The log odds at which each bin begins, and at which the last one ends."""
    return np.sinh(np.linspace(-_REACH, _REACH, bins + 1))


def cells(logits: NDArray[Any], y: NDArray[Any], bins: int = BINS) -> NDArray[Any]:
    """For each row and curve, its index into the flattened bins."""
    if not np.isfinite(logits).all():
        raise OverflowError("the model's scores are not finite")
    odds = log_odds(logits)
    curve = np.arange(odds.shape[1])
    positive = y[:, None] == (1 if len(curve) == 1 else curve)
    return (curve * 2 + positive) * bins + np.searchsorted(edges(bins)[1:-1], odds, side="right")


def tally(
    logits: NDArray[Any], y: NDArray[Any], bins: int = BINS
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The bins, and the confusion matrix (true by likeliest class)."""
    index, classes = cells(logits, y, bins), logits.shape[1]
    counts = np.bincount(index.ravel(), minlength=index.shape[1] * 2 * bins)
    confusion = np.bincount(y * classes + logits.argmax(axis=1), minlength=classes**2)
    return counts.reshape(-1, 2, bins), confusion.reshape(classes, classes)


def defined(bins: NDArray[Any]) -> NDArray[Any]:
    """Which curves have both negatives and positives."""
    return (bins.sum(axis=2) > 0).all(axis=1)


def _placements(bins: NDArray[Any]) -> NDArray[Any]:
    """For each cell, the share of the other class that it is rightly ranked against."""
    share = bins / np.maximum(bins.sum(axis=2, keepdims=True), 1e-12)
    below = share.cumsum(axis=2) - share / 2
    return np.stack([1 - below[:, 1], below[:, 0]], axis=1)


def auc(bins: NDArray[Any]) -> float:
    bins = bins[defined(bins)]
    return float(np.mean((_placements(bins) * bins)[:, 1].sum(axis=1) / bins[:, 1].sum(axis=1)))


def influence(bins: NDArray[Any]) -> NDArray[Any]:
    """How far one row in each cell moves the AUC (DeLong et al. 1988).

    Summed within each patient, squared and added up, these give the AUC's variance with a
    patient's images taken as dependent.
    """
    counts = np.maximum(bins.sum(axis=2, keepdims=True), 1e-12)
    placements = _placements(bins)
    centred = placements - (placements * bins).sum(axis=2, keepdims=True) / counts
    return centred / counts * defined(bins)[:, None, None] / defined(bins).sum()


def squares_by_patient(values: NDArray[Any], patient: NDArray[Any]) -> float:
    return float((np.bincount(patient, values) ** 2).sum())


def interval(area: float, variance: float, rarer: float) -> tuple[float, float]:
    """Wilson's 95% interval at the sample size that the variance implies.

    A perfect ranking has no variance, so the `rarer` class's patients stand in for that size.
    """
    n = area * (1 - area) / variance if variance > 1e-12 and 0 < area < 1 else rarer
    centre = (area + _Z95**2 / (2 * n)) / (1 + _Z95**2 / n)
    half = _Z95 * np.sqrt(max(area * (1 - area), 0) / n + _Z95**2 / (4 * n**2)) / (1 + _Z95**2 / n)
    return float(np.clip(centre - half, 0, area)), float(np.clip(centre + half, area, 1))


def above(bins: NDArray[Any]) -> NDArray[Any]:
    """The counts at or above each bin."""
    return bins[..., ::-1].cumsum(axis=-1)[..., ::-1]


def operating_point(bins: NDArray[Any]) -> float:
    """The log odds with the highest sensitivity plus specificity (Youden), midway among equals."""
    negatives, positives = above(bins[0])
    youden = positives / positives[0] - negatives / negatives[0]
    best = np.flatnonzero(youden >= youden.max() - 1e-12)
    return float(edges(len(youden))[best[len(best) // 2]])


def log_loss(bins: NDArray[Any]) -> float:
    """The mean cross-entropy of each class against the rest, taken at the bins' centres."""
    centres = edges(2 * bins.shape[2])[1::2]
    return float((bins * np.logaddexp(0, np.stack([centres, -centres]))).sum() / bins.sum())


def linear_kappa(confusion: NDArray[Any]) -> float:
    """Agreement beyond chance, with a miss weighted by its distance in grades (Cohen 1968)."""
    grades = np.arange(len(confusion))
    distance = np.abs(grades[:, None] - grades)
    by_chance = np.outer(confusion.sum(axis=1), confusion.sum(axis=0)) / confusion.sum()
    return float(1 - (distance * confusion).sum() / max((distance * by_chance).sum(), 1e-12))


def figures(bins: NDArray[Any], confusion: NDArray[Any], cut: float | None) -> dict[str, float]:
    """FIGURES at the log odds `cut`; without one, averaged over the likeliest classes."""
    kept = bins[defined(bins)]
    negatives, positives = above(kept).swapaxes(0, 1)
    precision = positives / np.maximum(positives + negatives, 1e-12)
    ap = np.mean((precision * kept[:, 1]).sum(axis=1) / positives[:, 0])
    # The mean, over recalls of 0, 0.1 ... 1, of the best precision at that recall or above.
    reached = (positives / positives[:, :1])[:, None] >= np.linspace(0, 1, 11)[:, None] - 1e-9
    ap_11 = np.mean((precision[:, None] * reached).max(axis=2))
    if cut is not None:
        called = edges(2 * bins.shape[2])[1::2] > cut
        confusion = np.stack([bins[0][:, ~called].sum(axis=1), bins[0][:, called].sum(axis=1)], 1)
    true, said, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    scored, total = [1] if len(true) == 2 else np.flatnonzero(true), true.sum()
    result = {
        "auc": auc(bins),
        "ap": ap,
        "ap_11": ap_11,
        "sensitivity": np.mean(right[scored] / true[scored]),
        "specificity": np.mean(1 - (said - right)[scored] / (total - true)[scored]),
        "f1": np.mean(2 * right[scored] / (true + said)[scored]),
        "accuracy": right.sum() / total,
        "kappa": linear_kappa(confusion),
    }
    return {name: float(value) for name, value in result.items()}
