"""Coordinates in which a private model learns well, taken from synthetic images where possible.

Estimating each feature's mean and scale from patients would use up the budget. Synthetic images
give the scale and the main directions for nothing, and patients only correct the centre.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.steps import Cap, Project, Scale
from mammofed.common.queries.base import Bound
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.reference import Reference
from mammofed.common.queries.view import View
from mammofed.server import budget
from mammofed.server.federation import Federation

Picture = Literal["region", "whole"]
_IMAGES: dict[Picture, int] = {"region": 512, "whole": 192}
_CHOOSING = Bound(clip=1, share=0.01)
_CENTRING = Bound(clip=2, share=0.04)


@dataclass(frozen=True)
class Basis:
    view: View  # its rows have a norm of at most one
    width: int
    prior: NDArray[Any]  # weights that tell synthetic malignant from benign, at unit spread
    share: float  # of the budget, left for the method


def public_basis(fed: Federation, view: View, width: int, whitening: float) -> Basis:
    """At most `width` principal directions, evened out in part (0) or in full (1)."""
    picture = _likeliest_picture(fed, view)
    x = fed.sum(Reference(view=view, picture=picture, count=_IMAGES[picture]))
    scale = _scale(x)
    z = scale.apply(x)
    _, spread, directions = np.linalg.svd(z, full_matrices=False)
    width = max(1, min(width, int((spread > 1e-3 * spread[0]).sum())))
    spread, directions = np.maximum(spread[:width], 1e-9), directions[:width]
    # A singular vector's sign is arbitrary, and a resumed study must ask the same queries.
    directions *= np.sign(directions.sum(axis=1, keepdims=True))
    matrix = directions.T / spread**whitening
    matrix /= max(np.sqrt(((z @ matrix) ** 2).sum(axis=1).mean()), 1e-9)
    rows = z @ matrix
    gap = rows[1::2].mean(axis=0) - rows[::2].mean(axis=0)
    prior = gap * spread ** (2 * whitening) / (spread**2 + spread[min(3, width - 1)] ** 2)
    prior /= max((rows @ prior).std(), 1e-9)
    view, spent = _centred(fed, view.then(scale).then(Project(matrix=matrix)))
    return Basis(view.then(Cap(radius=1)), width, prior, budget.TRAINING - _CHOOSING.share - spent)


def _scale(x: NDArray[Any]) -> Scale:
    """Unit variance, but less for heavy-tailed features, which say little about most images."""
    mean, deviation = x.mean(axis=0), x.std(axis=0)
    varies = deviation > 1e-6
    deviation = np.where(varies, deviation, 1)
    kurtosis = (((x - mean) / deviation) ** 4).mean(axis=0)
    return Scale(mean=mean, scale=deviation * np.maximum(1, kurtosis / 3))


def _likeliest_picture(fed: Federation, view: View) -> Picture:
    """Whether the patients' rows lie nearer to synthetic regions or to synthetic whole breasts."""
    if fed.settings.images.unit != "image":
        return "region" if fed.settings.images.unit == "lesion" else "whole"
    regions, wholes = fed.sum_all([Reference(view=view, picture=p, count=16) for p in _IMAGES])
    scale = _scale(np.vstack([regions, wholes]))
    axis = scale.apply(wholes).mean(axis=0)[:, None]
    votes = view.then(scale).then(Project(matrix=axis * 1e3)).then(Cap(radius=1))
    tally = Moments(view=votes, second="none", by_class=False, count_weight=1e-3, bound=_CHOOSING)
    return "whole" if fed.sum(tally).first.item() > 0 else "region"


def _centred(fed: Federation, view: View) -> tuple[View, float]:
    """Move towards the patients' mean while it stands out from the noise (James and Stein)."""
    spent, noise = 0.0, budget.noise(fed, _CENTRING)
    for _ in range(4):
        sums = fed.sum(Moments(view=view, second="none", by_class=False, bound=_CENTRING))
        spent += _CENTRING.share
        total, width = sums.first[0], sums.first.shape[1]
        signal = 1 - (width + 3 * (2 * width) ** 0.5) * noise**2 / (total @ total)
        mean = max(signal, 0) * total / max(sums.count[0], 2 * noise)
        if mean @ mean < 0.4:  # a correction this small would bring as much noise as it removes
            break
        view = view.then(Scale(mean=mean, scale=np.ones(width)))
    return view, spent
