"""Linear models by noisy full-batch gradient descent."""

from typing import Literal

import numpy as np

from mammofed.common.predictors.linear import Linear
from mammofed.common.predictors.steps import Scale
from mammofed.common.queries.base import Bound
from mammofed.common.queries.gradient import Gradient
from mammofed.common.queries.view import View
from mammofed.common.terminal import track
from mammofed.server import budget
from mammofed.server.federation import Federation
from mammofed.server.methods.private.basis import public_basis

# All chosen by cross-validation within the training patients of CBIS-DDSM's masses.
_WIDTH, _WHITENING, _STEPS = 64, 0.7, 20
_RADIUS = 3  # of the rows, beside the bias's input of one, which would else use up the clip
_CLIP = 1.3
_PRIOR = 0.8  # the spread of log odds that synthetic lesions start the model with
_DRIFT = 0.1  # the noise that all steps together leave in each weight
_LONGEST = 1.3  # step, where there is little noise


def logistic(
    fed: Federation, view: View, loss: Literal["logistic", "hinge"] = "logistic"
) -> Linear:
    basis = public_basis(fed, view, _WIDTH, _WHITENING)
    view = basis.view.then(
        Scale(mean=np.zeros(basis.width), scale=np.full(basis.width, 1 / _RADIUS))
    )
    patients = budget.counts(fed, view.split).patients_by_class
    bias = np.log(patients / patients.max())
    bias = np.diff(bias) if len(bias) == 2 else bias
    parameters = np.vstack([np.zeros((basis.width, len(bias))), bias])
    if fed.settings.task == "malignancy":
        parameters[:-1, 0] = _PRIOR * basis.prior / _RADIUS
    bound = Bound(clip=_CLIP, share=basis.share / _STEPS)
    informative = 4 * patients.max() * (1 - patients.max() / patients.sum())
    rate = min(_DRIFT / budget.noise(fed, bound) / _STEPS**0.5, _LONGEST / informative / _CLIP)
    for _ in track(range(_STEPS), "Training", _STEPS):
        query = Gradient(view=view, parameters=parameters, loss=loss, bound=bound)
        parameters = parameters - rate * fed.sum(query).gradient
    return Gradient(view=view, parameters=parameters).model
