"""The sweep file, and the runs that it asks for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from mammofed.common.errors import UserError
from mammofed.common.schema import Frozen, read_toml, validate
from mammofed.common.settings import Settings, load_settings, merge
from mammofed.common.settings.privacy import Privacy

T = TypeVar("T")
MAX_RUNS = 10_000
Axis = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
    Field(min_length=1),
]
Epsilon = Annotated[
    float | None, BeforeValidator(lambda given: None if str(given).lower() == "none" else given)
]


class Data(Frozen):
    name: str | None = None
    path: Axis[str]  # several are one site each
    external: Axis[str] = ()
    study: dict[str, Any] = Field(default_factory=dict)


class Sweep(Frozen):
    """An axis that is left out takes its one value from `study`."""

    format: int = Field(1, ge=1, le=1)
    data: Axis[Annotated[Data, BeforeValidator(lambda d: {"path": d} if type(d) is str else d)]]
    model: Axis[str] = ()
    epsilon: Axis[Epsilon] = ()
    sites: Axis[int] = ()
    partition: Axis[str] = ()
    seed: Axis[int] = ()
    study: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Planned:
    name: str  # of the data
    data: tuple[Path, ...]
    external: tuple[Path, ...]
    settings: Settings
    refusal: str | None = None  # why the model cannot run at this epsilon


def planned_runs(file: Path, root: Path | None) -> list[Planned]:
    """Every run, with all its settings checked before the first one starts."""
    if "data" not in (given := read_toml(file)):
        raise UserError(f'{file} names no data: begin it with a line like data = "my-folder".')
    sweep, root = validate(Sweep, given), root or file.parent
    axes = [sweep.model, sweep.epsilon, sweep.sites, sweep.partition, sweep.seed]
    if (count := len(sweep.data) * prod(len(axis) or 1 for axis in axes)) > MAX_RUNS:
        raise UserError(f"{file} asks for {count:,} runs: keep a sweep to {MAX_RUNS:,}.")
    runs, names = {}, set()
    for entry in sweep.data:
        data, external = (tuple(root / p for p in paths) for paths in (entry.path, entry.external))
        if missing := [path for path in (*data, *external) if not path.exists()]:
            raise UserError(f"There is no folder {missing[0]}: check the path, or give --root.")
        name = entry.name or "+".join(path.resolve().name for path in data)
        if name in names:
            raise UserError(f"Two data entries are called {name!r}: give each its own name.")
        names.add(name)
        study = merge(merge({"privacy": {"audit": False}}, sweep.study), entry.study)
        for settings, refusal in _grid(sweep, study, several=len(data) > 1):
            runs[name, settings.model_dump_json()] = Planned(
                name, data, external, settings, refusal
            )
    return list(runs.values())


def _grid(
    sweep: Sweep, study: dict[str, Any], several: bool
) -> Iterator[tuple[Settings, str | None]]:
    axes: list[tuple[Any, ...]] = [sweep.partition, sweep.sites, sweep.model, sweep.seed]
    for partition, sites, model, seed in product(*(axis or (None,) for axis in axes)):
        # Sites that the data itself brings have no number to choose, nor a way to deal them.
        simulation = {
            "sites": None if several or partition == "site" else sites,
            "partition": None if several and partition != "scanner" else partition,
        }
        given = merge(study, {"model": model, "seed": seed, "simulation": simulation})
        privacy = given.pop("privacy")
        if not isinstance(privacy, dict):
            raise UserError("study.privacy must be a section: write [study.privacy].")
        for epsilon in sweep.epsilon or [privacy.get("epsilon")]:
            terms = {**privacy, "epsilon": epsilon}
            clear = load_settings(**given, privacy={**terms, "epsilon": None})
            checked = validate(Privacy, terms)
            try:
                yield load_settings(**given, privacy=terms), None
            except UserError as error:
                yield clear.model_copy(update={"privacy": checked}), str(error)
