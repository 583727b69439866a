"""Logistic regression by L-BFGS on summed gradients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from mammofed.common import metrics
from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.evaluation import Count, Score
from mammofed.common.queries.gradient import Gradient
from mammofed.common.queries.view import View
from mammofed.common.terminal import progress
from mammofed.server.federation import Federation
from mammofed.server.methods.scaling import standardised


def logistic(fed: Federation, view: View) -> Linear:
    view = standardised(fed, view)
    rows, classes = fed.sum(Count(view=view)).rows_by_class.sum(), fed.settings.classes
    width = view.steps[-1].mean.size
    with progress("Training") as advance:

        def descend(start: NDArray[Any], l2: float, rounds: int) -> NDArray[Any]:
            def objective(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
                parameters = flat.reshape(start.shape)
                slope = fed.sum(Gradient(view=view, parameters=parameters))
                fed.trace.plot("Training loss", slope.loss / rows)
                advance(1)
                penalised = np.vstack([parameters[:-1], 0 * parameters[-1]])
                loss = slope.loss + l2 / 2 * (penalised**2).sum()
                return loss / rows, (slope.gradient + l2 * penalised).ravel() / rows

            options = {"maxfun": rounds, "maxcor": 50, "gtol": 1e-6, "ftol": 1e-11}
            found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
            return found.x.reshape(start.shape)

        parameters = np.zeros((width + 1, 1 if classes == 2 else classes))
        l2, least = fed.settings.classical.l2, np.inf
        # From strong penalties to weak, each fit starting from the last, until validation worsens.
        for candidate in [] if l2 else 8 * width / 3.0 ** np.arange(9):
            fitted = descend(parameters, candidate, 10)
            model = Gradient(view=view, parameters=fitted).model
            bins = fed.sum(Score(view=view.on("validation"), model=model)).bins
            loss = metrics.log_loss(bins) if bins.any() else 0
            if loss >= least:
                break
            parameters, l2, least = fitted, candidate, loss
        assert l2 is not None
        fed.trace.notes.append(f"The penalty on the weights (l2) was {l2:.4g}.")
        return Gradient(view=view, parameters=descend(parameters, l2, 300)).model
