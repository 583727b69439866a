"""A network on features, with one hidden layer of tanh units."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.predictors.linear import Linear
from mammofed.common.queries.gradient import Backprop, Gradient, Losses, Slope
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker, together
from mammofed.server.methods.classifiers.margins import starting_point
from mammofed.server.methods.descent import Descent
from mammofed.server.methods.survey import Survey, held_out, survey

# As shares of the gradient's size with no weights, about where the penalty would leave none.
_PENALTIES = (0.15, 0.05, 0.015, 0.005)
_ROUNDS = 50


def ann(fed: Asker, view: View) -> Linear:
    hidden, output = fit_network(fed, view, fed.settings.classical.hidden)
    layer = Backprop(view=view, hidden=hidden, parameters=output).layer
    return Gradient(view=view.then(layer), parameters=output).model


def fit_network(fed: Asker, view: View, units: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both layers, each with its bias as the last row. The penalties are tried side by side."""
    given, found = fed.settings.classical.l2, survey(fed, view)
    slope = np.linalg.norm(found.sums.first - np.outer(found.sums.count, found.mean), 2) / 2**0.5
    penalties = [given] if given else [share * max(float(slope), 20) for share in _PENALTIES]
    fits = together(fed, [partial(_descend, view, found, units, l2) for l2 in penalties])
    queries = [
        Losses(view=held_out(view).then(fit.layer), parameters=fit.parameters[None]) for fit in fits
    ]
    best = int(np.argmin(fed.sum_all(queries)))
    fed.trace.notes.append(f"The penalty on the network's weights (l2) was {penalties[best]:.4g}.")
    return fits[best].hidden, fits[best].parameters


def _descend(view: View, found: Survey, units: int, l2: float, fed: Asker) -> Backprop:
    random = np.random.default_rng(fed.settings.seed)
    hidden = random.normal(size=(found.width + 1, units)) / np.sqrt(found.spread + 1)
    output, learned = starting_point(found, units, "logistic")
    output[:-1] = random.normal(size=output[:-1].shape) / np.sqrt(units) * learned

    def query(flat: NDArray[Any]) -> Backprop:
        first, second = np.split(flat, [hidden.size])
        shaped = first.reshape(hidden.shape), second.reshape(output.shape)
        return Backprop(view=view, hidden=shaped[0], parameters=shaped[1])

    def slope(flat: NDArray[Any]) -> Slope:
        return fed.sum(query(flat))

    start = np.concatenate([hidden.ravel(), output.ravel()])
    penalised = np.ones_like(start)
    penalised[-output.shape[1] :] = 0
    descent = Descent(slope, start, penalised, found.rows)
    descent.run(l2, _ROUNDS, tolerance=1e-7)
    return query(descent.point)
