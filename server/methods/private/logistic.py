"""Logistic regression by noisy full-batch gradient descent."""

import numpy as np

from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.base import Bound
from mammofed.common.queries.gradient import Gradient
from mammofed.common.queries.view import View
from mammofed.common.terminal import track
from mammofed.server import budget
from mammofed.server.federation import Federation
from mammofed.server.methods.private.basis import public_basis

# Chosen by cross-validation within the training patients of CBIS-DDSM's masses.
_WIDTH, _WHITENING, _STEPS, _CLIP, _PRIOR, _DRIFT, _FASTEST = 128, 0.5, 20, 0.35, 0.5, 0.6, 4


def logistic(fed: Federation, view: View) -> Linear:
    basis = public_basis(fed, view, _WIDTH, _WHITENING)
    patients = budget.counts(fed, view.split).patients_by_class
    bias = np.log(patients / patients[0])[1 if len(patients) == 2 else 0 :]
    parameters = np.vstack([np.zeros((basis.width, len(bias))), bias])
    if fed.settings.task == "malignancy":
        parameters[:-1, 0] = _PRIOR * basis.prior
    bound = Bound(clip=_CLIP, share=basis.share / _STEPS)
    # The steps are as long as the noise allows, up to what the loss's curvature allows.
    informative = 4 * patients.max() * (1 - patients.max() / patients.sum())
    rate = min(_DRIFT / budget.noise(fed, bound) / _STEPS**0.5, _FASTEST / informative / _CLIP)
    for _ in track(range(_STEPS), "Training", _STEPS):
        query = Gradient(view=basis.view, parameters=parameters, bound=bound)
        step = rate * fed.sum(query).gradient
        step[-1] *= 0.2  # the bias sees an input of one, where a feature's is far smaller
        parameters = parameters - step
    return Gradient(view=basis.view, parameters=parameters).model
