"""The benchmark table: a sweep's rows, averaged over the seeds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from mammofed.common.terminal import printable
from mammofed.server.simulation.sweep.rows import Row

# Each column's title, with what its rows were trained and tested on.
COLUMNS = {
    "Federated": ("federated", "all"),
    "Pooled": ("pooled", "all"),
    "Sites alone": ("alone", "all"),
    "Site left out": ("left-out", "site"),
    "External": ("federated", "external"),
}


@dataclass(frozen=True)
class Line:
    data: str
    model: str
    epsilon: float | None
    sites: int | None
    partition: str | None
    aucs: dict[str, list[float]]  # by column, one for each seed
    interval: tuple[float, float]  # the mean ends of the federated AUC's 95% interval

    def cell(self, column: str) -> str:
        if not (values := self.aucs.get(column)):
            return ""
        return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")


def summarise(rows: Sequence[Row]) -> list[Line]:
    groups = defaultdict(list)
    for row in rows:
        if row.status == "done":
            groups[row.data, row.model, row.epsilon, row.sites, row.partition].append(row)
    return [Line(*key, _aucs(own), _interval(own)) for key, own in groups.items()]


def columns(lines: Sequence[Line]) -> list[str]:
    return [title for title in COLUMNS if any(line.aucs[title] for line in lines)]


def markdown(lines: Sequence[Line]) -> str:
    shown = columns(lines)
    table = [["Data", "Model", "Epsilon", "Sites", "Partition", *shown]]
    table.append(["---"] * len(table[0]))
    for line in lines:
        name = re.sub(r"[\\|<>\[\]`*&]", r"\\\g<0>", printable(line.data))
        epsilon = "none" if line.epsilon is None else f"{line.epsilon:g}"
        grid = [name, line.model, epsilon, str(line.sites), str(line.partition)]
        table.append([*grid, *map(line.cell, shown)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _aucs(rows: Sequence[Row]) -> dict[str, list[float]]:
    found = {}
    for title, kind in COLUMNS.items():
        by_seed = defaultdict(list)
        for row in rows:
            if (row.trained, row.tested) == kind and row.auc is not None:
                by_seed[row.seed].append(row.auc)
        found[title] = [fmean(values) for values in by_seed.values()]
    return found


def _interval(rows: Sequence[Row]) -> tuple[float, float]:
    main = [row for row in rows if (row.trained, row.tested) == COLUMNS["Federated"]]
    return fmean(row.auc_low or 0 for row in main), fmean(row.auc_high or 0 for row in main)
