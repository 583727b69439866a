"""The report's plots, as inline SVG."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mammofed.common import metrics

BLUE, ORANGE, GREY = "#1f5fa8", "#d9730d", "#8a94a0"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "mammofed",
    "text.parse_math": False,  # a site's name stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
Curves = Sequence[tuple[str, NDArray[Any], dict[str, Any]]]  # label, one curve's bins, line style


def svg(draw: Callable[[Axes], None], width: float = 4.4, height: float = 3.7) -> Markup:
    with mpl.rc_context(_STYLE):
        figure = Figure((width, height), layout="constrained")
        draw(figure.subplots())
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def roc(curves: Curves, point: tuple[float, float] | None) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        for label, bins, style in curves:
            negatives, positives = np.pad(metrics.above(bins), ((0, 0), (0, 1)))
            axes.plot(negatives / negatives[0], positives / positives[0], label=label, **style)
        if point:
            axes.plot(*point, "o", color="black", label="Operating point", zorder=5)
        axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
        axes.legend(loc="lower right")

    return svg(draw)


def precision_recall(curves: Curves) -> Markup:
    def draw(axes: Axes) -> None:
        for label, bins, style in curves:
            negatives, positives = metrics.above(bins)[:, bins.sum(axis=0) > 0]
            precision = positives / (positives + negatives)
            axes.step(positives / positives[0], precision, where="post", label=label, **style)
        axes.set(xlabel="Recall (sensitivity)", ylabel="Precision", ylim=(0, 1.03))
        axes.legend(loc="lower left")

    return svg(draw)


def training_curve(name: str, values: Sequence[float]) -> Markup:
    def draw(axes: Axes) -> None:
        marker = "." if len(values) < 40 else ""
        axes.plot(range(1, len(values) + 1), values, color=BLUE, marker=marker)
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.set(xlabel="Round", ylabel=name)

    return svg(draw, height=2.8)


def intervals(rows: Mapping[str, Mapping[str, Any]]) -> Markup:
    """Each row's AUC with its interval; the first row stands out."""

    def draw(axes: Axes) -> None:
        for place, figures in enumerate(rows.values()):
            colour = GREY if place else BLUE
            axes.plot(figures["auc_ci"], [place, place], color=colour, linewidth=2)
            axes.plot(figures["auc"], place, "o", color=colour)
        axes.axvline(next(iter(rows.values()))["auc"], color=BLUE, linestyle=":", linewidth=1)
        axes.set_yticks(range(len(rows)), [name[:32] for name in rows])
        axes.set(xlabel="Test AUC with its 95% interval", ylim=(len(rows) - 0.5, -0.5))

    return svg(draw, width=6.4, height=0.9 + 0.3 * len(rows))
