"""labels.csv, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from charset_normalizer import from_path

from mammofed.client.intake.records import Box, Record
from mammofed.common.errors import UserError
from mammofed.common.tasks import LABELS, SPLITS, Label, Split

T = TypeVar("T")
_LABELS: dict[str, Label] = {label: label for label in LABELS}
_SPLITS: dict[str, Split] = {split: split for split in SPLITS}
_SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}
_DENSITIES = {name: grade % 4 + 1 for grade, name in enumerate("1234abcd")}


def read_table(table: Path) -> list[Record]:
    records = []
    for number, row in _rows(table):
        try:
            records.append(_record(table.parent, row))
        except ValueError as error:
            raise UserError(f"Row {number} of {table}: {error}.") from None
    return records


def _rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = str(from_path(table, cp_isolation=["utf_8", "utf_16", "cp1252"]).best())
    for delimiter in ",;\t":
        rows = enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 1)
        for _, cells in rows:
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if "path" in header:
                for number, row in rows:
                    if any(values := [cell.strip() for cell in row]):
                        yield number, dict(zip(header, values, strict=False))
                return
    raise UserError(f"{table} has no column named path: add one with each image's file name.")


def _record(folder: Path, row: dict[str, str]) -> Record:
    def choice(column: str, known: Mapping[str, T]) -> T | None:
        value = row.get(column, "")
        if value and value.lower() not in known:
            raise ValueError(f"unknown {column} {value!r}; use one of {', '.join(known)}")
        return known.get(value.lower())

    path = row.get("path", "").replace("\\", "/")
    corners = [row.get(column, "") for column in Box._fields]
    return Record(
        path=path,
        file=folder / path,
        patient=row.get("patient_id") or None,
        label=choice("label", _LABELS),
        side=choice("side", _SIDES),
        view=row.get("view", "").upper() or None,
        density=None if row.get("density") == "0" else choice("density", _DENSITIES),
        site=row.get("site") or None,
        split=choice("split", _SPLITS),
        box=Box(*map(float, corners)) if any(corners) else None,
    )
