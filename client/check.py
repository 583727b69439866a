"""What a site's data holds and what is wrong with it, for the site's own staff."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.client.intake.records import Cohort
from mammofed.client.splits import check_patients, divided
from mammofed.common.errors import UserError
from mammofed.common.settings import Settings

FORMAT = 1
_COUNTS = {
    "labels": "label",
    "densities": "density",
    "sides": "side",
    "views": "view",
    "scanners": "scanner",
    "splits": "split",
}
_SHOWN = 10  # lines for one kind of trouble, before the rest are only counted


def checked_cohort(data: Path, settings: Settings, cache: Cache) -> Cohort:
    cohort = load_cohort(data, settings.images, cache)
    if not cohort.samples and not cohort.skipped:
        raise UserError(f"{data} holds no images: name the folder that does.")
    check_patients(cohort, data)
    return divided(cohort, settings)


def check_output_folder(folder: Path, data: Path, cohort: Cohort) -> None:
    """A preview is named after its source, and must neither replace it nor be taken for data."""
    sources = {sample.record.file.parent for sample in cohort.readable}
    sources |= {mask.parent for row in cohort.lesions for mask in row.masks}
    target = folder.resolve()
    holds_data = any(source.resolve() == target for source in sources)
    if holds_data or (data.is_dir() and target.is_relative_to(data.resolve())):
        raise UserError(f"{folder} is among the images themselves: name a folder outside {data}.")


def summary(cohort: Cohort) -> dict[str, Any]:
    records = [sample.record for sample in cohort.samples]
    counts = {
        name: dict(sorted(Counter(filter(None, (getattr(r, field) for r in records))).items()))
        for name, field in _COUNTS.items()
    }
    return {
        "format": FORMAT,
        "patients": len({record.patient for record in records} - {None}),
        "images": len(records),
        **counts,
        "skipped": [asdict(skipped) for skipped in cohort.skipped],
        "notes": cohort.notes,
    }


def described(cohort: Cohort, unit: str) -> Iterator[str]:
    facts = summary(cohort)
    yield f"{facts['images']:,} usable {unit}s of {facts['patients']:,} patients"
    for name in _COUNTS:
        counts = [f"{value} {count:,}" for value, count in facts[name].items()]
        if missing := facts["images"] - sum(facts[name].values()):
            counts.append(f"not given {missing:,}")
        if counts:
            yield f"  {name.capitalize():<10} {', '.join(counts)}"
    skipped = [(f"{entry.path}: {entry.reason}", entry.reason) for entry in cohort.skipped]
    yield from _grouped("Set aside", skipped)
    yield from _grouped("Notes", [(note, note.partition(": ")[2]) for note in cohort.notes])


def _grouped(title: str, lines: list[tuple[str, str]]) -> Iterator[str]:
    """One trouble with thousands of files must not bury the others."""
    kinds = defaultdict(list)
    for line, reason in lines:
        kinds[" ".join(re.findall(r"\w+", reason)[:4])].append(line)
    if lines:
        yield from ("", f"{title} ({len(lines):,})")
    for group in kinds.values():
        yield from (f"  {line}" for line in group[:_SHOWN])
        if len(group) > _SHOWN:
            yield f"  ... and {len(group) - _SHOWN:,} more like these; --json lists them all."
