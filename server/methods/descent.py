"""L-BFGS on a summed loss plus a penalty, keeping its curvature when the penalty changes."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.common.queries.gradient import Slope

Vector = NDArray[Any]
_MEMORY = 100
_TOLERANCE = 1e-11  # of the mean loss; the sums' fixed point resolves little more


class Descent:
    """Each call of `slope` is a round, and rounds cost far more than the arithmetic here.

    SciPy's L-BFGS forgets its curvature between calls and spends rounds on line searches. Here
    the pairs describe the loss alone, so they serve any penalty, and a rejected step adds one too.
    """

    def __init__(
        self,
        slope: Callable[[Vector], Slope],
        start: Vector,
        penalised: Vector,
        rows: float,
        precondition: Callable[[Vector, float], Vector] = lambda gradient, l2: gradient,
    ) -> None:
        self.point, self.rounds = start, 1
        self._slope, self._penalised, self._rows = slope, penalised, rows
        self._precondition = precondition
        self._here = slope(start)
        self._pairs: deque[tuple[Vector, Vector]] = deque(maxlen=_MEMORY)

    def run(self, l2: float, rounds: int, tolerance: float = _TOLERANCE) -> bool:
        """Descend for at most so many rounds, and say whether the minimum was reached."""
        penalty, length = l2 * self._penalised, 1.0
        for spent in range(rounds + 1):
            gradient = self._here.gradient + penalty * self.point
            step = -self._solve(gradient, penalty, l2)
            if -np.vdot(gradient, step) < tolerance * self._rows:
                return True
            if spent == rounds:
                break
            step *= length
            there = self._slope(self.point + step)
            self.rounds += 1
            self._pairs.append((step, there.gradient - self._here.gradient))
            rise = there.loss - self._here.loss + np.vdot(penalty * step, self.point + step / 2)
            # The slack is the fixed point's rounding.
            if rise < 1e-4 * np.vdot(gradient, step) + 1e-7:
                self.point, self._here, length = self.point + step, there, 1.0
            else:
                length /= 2
        return False

    def _solve(self, gradient: Vector, penalty: Vector, l2: float) -> Vector:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        pairs = [(s, y + penalty * s) for s, y in self._pairs]
        curved = [(s, y, sy) for s, y in pairs if (sy := np.vdot(s, y)) > 0]
        direction, shares = gradient.copy(), []
        for s, y, sy in reversed(curved):
            shares.append(np.vdot(s, direction) / sy)
            direction -= shares[-1] * y
        direction = self._precondition(direction, l2)
        if curved:
            _, y, sy = curved[-1]
            direction = direction * sy / np.vdot(y, self._precondition(y, l2))
        else:
            direction = direction * 0.1 / max(float(np.linalg.norm(direction)), 1e-12)
        for s, y, sy in curved:
            direction += (shares.pop() - np.vdot(y, direction) / sy) * s
        return direction
