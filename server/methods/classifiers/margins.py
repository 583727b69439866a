"""Logistic regression and support vector machines, by L-BFGS on summed gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.linear import ABSENT, Linear
from mammofed.common.predictors.steps import RandomFeatures
from mammofed.common.queries.gradient import Gradient, Loss, Losses, Slope
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.descent import Descent
from mammofed.server.methods.explaining import explain_linear
from mammofed.server.methods.survey import Survey, held_out, log_prior, products, survey

RANDOM_FEATURES = 512
_CURVATURE: dict[Loss, float] = {"logistic": 0.25, "hinge": 2}  # of one row's loss, at most
_PENALTIES = 9
# Rounds in all, and for each penalty tried. Few features need fewer, which leaves the rounds that
# selecting them took.
_ROUNDS, _ROUNDS_FEW, _FEW = (80, 6), (58, 4), 32
_ROUNDS_GIVEN = 300  # a penalty that the user gives may make the problem far harder


def logistic(fed: Asker, view: View) -> Linear:
    return explain_linear(fed, view, fit_linear(fed, view, "logistic"))


def linear_svm(fed: Asker, view: View) -> Linear:
    return explain_linear(fed, view, fit_linear(fed, view, "hinge"))


def _kernel_svm(kernel: Literal["rbf", "sigmoid"], fed: Asker, view: View) -> Linear:
    """Support vectors are patients, so public random features stand in for the kernel."""
    gamma, seed = fed.settings.classical.gamma / survey(fed, view).spread, fed.settings.seed
    step = RandomFeatures(
        kernel=kernel, width=RANDOM_FEATURES, gamma=min(gamma, 1e3), seed=(seed + 1) % 2**32
    )
    return fit_linear(fed, view.then(step), "hinge")


rbf_svm, sigmoid_svm = partial(_kernel_svm, "rbf"), partial(_kernel_svm, "sigmoid")


def fit_linear(fed: Asker, view: View, loss: Loss) -> Linear:
    found = survey(fed, view)
    start, learned = starting_point(found, found.width, loss)
    penalised = np.ones_like(start)
    penalised[-1] = 0

    def slope(parameters: NDArray[Any]) -> Slope:
        total = fed.sum(Gradient(view=view, parameters=parameters, loss=loss))
        fed.trace.plot("Training loss", total.loss / found.rows)
        return Slope(total.loss, total.gradient * learned)

    descent = Descent(slope, start, penalised, found.rows, _preconditioner(fed, view, found, loss))
    if l2 := fed.settings.classical.l2:
        converged = descent.run(l2, _ROUNDS_GIVEN)
    else:
        rounds, each = _ROUNDS_FEW if found.width <= _FEW else _ROUNDS
        l2, tried = _choose_penalty(fed, view, descent, loss, found.spread, each)
        converged = descent.run(l2, rounds - descent.rounds - tried)
    fed.trace.notes.append(f"The penalty on the weights (l2) was {l2:.4g}.")
    if not converged:
        fed.trace.notes.append(
            f"The fit stopped after {descent.rounds} rounds, a little short of the minimum. With"
            f" classical.l2 set, it takes up to {_ROUNDS_GIVEN}."
        )
    # Near the boundary, a squared hinge's output is half the log odds.
    parameters = descent.point * (2 if loss == "hinge" else 1)
    return Gradient(view=view, parameters=parameters).model


def starting_point(found: Survey, width: int, loss: Loss) -> tuple[NDArray[Any], NDArray[Any]]:
    """The best model without weights, and which outputs to learn: those with patients."""
    bias = log_prior(found.prior)
    if loss == "hinge":
        bias = np.where(found.present, 2 * found.prior - 1, ABSENT)
    if len(bias) == 2:
        bias = bias[1:] if loss == "hinge" else np.diff(bias)
    return np.vstack([np.zeros((width, len(bias))), bias]), found.present[-len(bias) :]


def _choose_penalty(
    fed: Asker, view: View, descent: Descent, loss: Loss, spread: float, rounds: int
) -> tuple[float, int]:
    """From strong penalties to weak, until validation worsens. Also says how many were tried."""
    losses: dict[float, float] = {}
    for l2 in (32 * _CURVATURE[loss] * spread / 3.0 ** np.arange(_PENALTIES)).tolist():
        descent.run(l2, rounds, tolerance=1e-5)
        query = Losses(view=held_out(view), parameters=descent.point[None], loss=loss)
        least, losses[l2] = min(losses.values(), default=np.inf), fed.sum(query).item()
        if losses[l2] >= least:
            break
    return min(losses, key=losses.__getitem__), len(losses)


def _preconditioner(
    fed: Asker, view: View, found: Survey, loss: Loss
) -> Callable[[NDArray[Any], float], NDArray[Any]]:
    """The inverse Hessian were all rows equally curved, where the products may be asked for."""
    if found.width > found.product_width:
        return lambda gradient, l2: gradient
    sums = fed.sum(products(view))
    matrix = np.block([[sums.second[0], sums.first.T], [sums.first, sums.count[None]]])
    values, vectors = np.linalg.eigh(matrix * _CURVATURE[loss] / 2)
    return lambda gradient, l2: vectors / (values.clip(0) + l2) @ (vectors.T @ gradient)
