"""A sweep's comparison report."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from markupsafe import Markup

from mammofed.server.report import figures
from mammofed.server.report.page import versions
from mammofed.server.report.templates import fill
from mammofed.server.simulation.sweep.rows import Row
from mammofed.server.simulation.sweep.summary import Line, columns, summarise


def render(rows: Sequence[Row]) -> str:
    by_data = defaultdict(list)
    for line in summarise(rows):
        by_data[line.data].append(line)
    main = [row for row in rows if (row.trained, row.tested) == ("federated", "all")]
    sections = [
        {
            "name": name,
            "task": next(row.task for row in rows if row.data == name),
            "lines": lines,
            "columns": columns(lines),
            "curves": _curves(lines),
            "cautions": Counter(r.note for r in main if r.data == name and r.run and r.note),
        }
        for name, lines in by_data.items()
    ]
    return fill(
        "sweep.html",
        sections=sections,
        done=[row for row in main if row.status == "done"],
        # The reason for a failure may name a file, so it stays in results.csv.
        missing=Counter((r.data, r.model, r.status) for r in main if r.status != "done"),
        mean=fmean,
        versions=versions(),
    )


def _curves(lines: Sequence[Line]) -> dict[str, Markup]:
    """One plot of AUC against epsilon for each number of sites and partition."""
    panels = defaultdict(list)
    for line in lines:
        panels[f"{line.sites} sites, partition: {line.partition}"].append(line)
    plots = {}
    for title, own in panels.items():
        epsilons = sorted({line.epsilon for line in own}, key=lambda epsilon: epsilon or np.inf)
        models = {line.model: np.full((len(epsilons), 3), np.nan) for line in own}
        for line in own:
            aucs = line.aucs["Federated"]
            models[line.model][epsilons.index(line.epsilon)] = fmean(aucs), min(aucs), max(aucs)
        if any(epsilons):
            plots[title] = figures.privacy_curve(epsilons, models)
    return plots
