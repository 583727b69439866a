"""Carrying out a sweep. A run's folder is named by all that decides it, so it is never repeated."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from mammofed.client.intake.cache import Cache, cache_key
from mammofed.client.intake.cohort import load_cohort
from mammofed.client.intake.records import Sample
from mammofed.common.backbones import fetch_backbone
from mammofed.common.errors import UserError
from mammofed.common.model import BACKBONE_FILE
from mammofed.common.settings.images import Images
from mammofed.common.storage import cache_folder, remove_partial_files, write_atomically
from mammofed.common.terminal import say
from mammofed.server.results import require_free, write_result
from mammofed.server.simulation.cohorts import digest
from mammofed.server.simulation.simulate import simulate
from mammofed.server.simulation.sweep.plan import Planned, planned_runs
from mammofed.server.simulation.sweep.rows import Row, as_csv, bare_row, rows_of

_OUTPUTS = ("results.csv", "report.html")
_MARK = ".sweep"  # in runs/, of a folder that a sweep may write to again


def run_sweep(file: Path, out: Path, root: Path | None) -> list[Row]:
    from mammofed.server.report.sweep_page import render

    runs = planned_runs(file, root)
    if not (out / "runs" / _MARK).exists():
        require_free(out, (*_OUTPUTS, "runs"))
        (out / "runs").mkdir(parents=True)
        (out / "runs" / _MARK).touch()
    try:
        with FileLock(out / "runs" / ".lock", timeout=0):
            remove_partial_files(out)
            rows = _carried_out(runs, out)
            write_atomically(out / "results.csv", as_csv(rows).encode())
            write_atomically(out / "report.html", render(rows).encode())
    except Timeout:
        raise UserError(f"Another sweep is writing to {out}: wait for it to end.") from None
    return rows


def _carried_out(runs: list[Planned], out: Path) -> list[Row]:
    store, rows = Cache(cache_folder()), []

    @cache
    def content(path: Path, images: Images) -> str:
        cohort = load_cohort(path, images, store)
        # Boxes count whatever the unit, since an external set's lesions may be cut out.
        return digest([*cohort.samples, *(Sample(lesion, "") for lesion in cohort.lesions)])

    for number, run in enumerate(runs, 1):
        row = bare_row(run, "skipped", run.refusal)
        grid = {"epsilon": row.epsilon, "sites": row.sites, "partition": row.partition}
        named = "".join(f", {key} {value}" for key, value in grid.items() if value)
        title = f"Run {number} of {len(runs)}: {row.data}, {row.model}{named}, seed {row.seed}."
        if run.refusal:
            say(f"{title} Skipped: {run.refusal}")
            rows.append(row)
            continue
        try:
            rows += _finished(run, out / "runs" / _folder_name(run, content, store), title)
        except UserError as error:
            say(f"Run {number} failed: {error}")
            rows.append(bare_row(run, "failed", str(error)))
    return rows


def _folder_name(run: Planned, content: Callable[[Path, Images], str], store: Cache) -> str:
    settings = run.settings
    key = cache_key(
        version("mammofed"),
        settings.model_dump_json(exclude={"simulation": {"engine"}}),
        fetch_backbone(store.folder, settings),
        [(path.resolve().name, content(path, settings.images)) for path in run.data],
        [(path.resolve().name, content(path, settings.images)) for path in run.external],
    )
    return f"{settings.model}-{key[:16]}"


def _finished(run: Planned, folder: Path, title: str) -> list[Row]:
    if (folder / "metrics.json").exists():
        say(f"{title} Finished before.")
    else:
        say(title)
        result = simulate(run.data, run.settings, run.external)
        shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
        write_result(result, folder)
        if backbone := result.outcome.model.recipe.backbone:
            _share(folder / "model" / BACKBONE_FILE, folder.parent / f".{backbone}")
    return rows_of(run, folder.name, json.loads((folder / "metrics.json").read_bytes()))


def _share(copy: Path, shared: Path) -> None:
    """Store the runs' equal backbones once, where the file system has hard links."""
    with suppress(OSError):
        if not shared.exists():
            shared.hardlink_to(copy)
        else:
            copy.with_suffix(".link").hardlink_to(shared)
            copy.with_suffix(".link").replace(copy)
