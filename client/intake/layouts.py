"""Finding a data set's table, whichever way it is laid out."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mammofed.client.intake import public, sheets
from mammofed.client.intake.folders import Folder
from mammofed.client.intake.limits import MAX_TABLE_BYTES
from mammofed.client.intake.mapping import FILE, Mapping, read_mapping
from mammofed.client.intake.tables import (
    KEYS,
    Row,
    Table,
    columns_of,
    find_table,
    own_cells,
    parse_rows,
)
from mammofed.common.errors import UserError

_MAX_CANDIDATES = 24


@dataclass(frozen=True)
class Listing:
    rows: list[Row] | None  # None where there is no table
    notes: list[str] = field(default_factory=list)


def is_table(file: Path) -> bool:
    return file.suffix.lower() in (*sheets.SUFFIXES, ".txt")


def read_listing(data: Path, folder: Folder) -> Listing:
    """`data` is the folder, or one table in it."""
    mapping = read_mapping(folder.root)
    if data.is_file():
        return _read([data], folder, mapping)
    if mapping.table:
        if not (data / mapping.table).is_file():
            raise UserError(f"There is no table {data / mapping.table}: correct it in {FILE}.")
        return _read([data / mapping.table], folder, mapping)
    files = sorted(file for file in data.glob("[!.~]*") if is_table(file) and file.is_file())
    if named := [file for file in files if file.name.lower().startswith("labels.")]:
        first, *others = sorted(named, key=lambda file: file.name.lower() != "labels.csv")
        notes = [f"{file.name} is not read, because {first.name} is." for file in others]
        listing = _read([first], folder, mapping)
        return Listing(listing.rows, notes + listing.notes)
    # Archives of the public sets unpack into a folder of their own.
    nested = sorted(file for file in data.glob("[!.]*/[!.~]*.*") if is_table(file))
    files = [*files, *nested][:_MAX_CANDIDATES]
    if chosen := _choose(files, data, mapping):
        return _read(chosen, folder, mapping)
    return Listing(
        None,
        [
            f"{file.relative_to(data)} is not read as labels: if it holds them, name it labels.csv"
            f" or describe it in {FILE}."
            for file in files
            if file.suffix.lower() != ".txt"
        ],
    )


def _choose(files: list[Path], data: Path, mapping: Mapping) -> list[Path]:
    """A public data set's tables, or else the only table at the top that has labels."""
    if mias := [file for file in files if _is_mias(file)]:
        return mias[:1]
    known: dict[str, list[Table]] = {}
    own = []
    for file in (file for file in files if file.suffix.lower() != ".txt"):
        try:
            table = find_table(file, partial(_fit, mapping=mapping), mapping.sheet)
        except UserError:
            continue
        if table and (layout := _layout(table.headings, mapping)):
            known.setdefault(layout.name, []).append(table)
        elif table and file.parent == data:  # noqa: SIM102
            if columns_of(table.headings, mapping).keys() & {"label", "birads", "density"}:
                own.append(file)
    if len(known) > 1 or (not known and len(own) > 1):
        names = ", ".join(list(known) or [file.name for file in own])
        raise UserError(f"{data} holds several tables of labels ({names}): give the path of one.")
    for name, tables in known.items():
        if name == "CBIS-DDSM":
            return [table.file for table in tables]
        # The others repeat one table in several forms: take the one with labels for every image.
        tables.sort(key=lambda t: ("cancer" not in t.headings, "xmin" in t.headings, t.file.name))
        return [tables[0].file]
    return own


def _read(files: list[Path], folder: Folder, mapping: Mapping) -> Listing:
    rows, notes = [], []
    for file in files:
        if _is_mias(file):
            name, lines = "mini-MIAS", list(public.mini_mias(file))
        elif table := find_table(file, partial(_fit, mapping=mapping), mapping.sheet):
            layout = _layout(table.headings, mapping)
            name = layout.name if layout else ""
            lines = list(layout.read(table, folder) if layout else own_cells(table, mapping))
        else:
            raise UserError(
                f"{file} has no column named path: add one with each image's file name,"
                f" or name the column that identifies the images in {FILE}."
            )
        rows += parse_rows(file, lines, mapping)
        if name:
            notes.append(f"{file.name} is read as {name}.")
        if any("birads" in row for _, row in lines) and not any(r.record.label for r in rows):
            notes.append(
                f"{file.name} has BI-RADS categories but no pathology: to use them as a proxy,"
                f" give each a label under [birads] in {FILE}."
            )
    if not rows:
        raise UserError(f"{files[0]} has no rows under its headings: add one for each image.")
    return Listing(rows, notes)


def _is_mias(file: Path) -> bool:
    return (
        file.name.lower() == "info.txt"
        and file.stat().st_size <= MAX_TABLE_BYTES
        and any(public.mini_mias(file))
    )


def _layout(headings: list[str], mapping: Mapping) -> public.Layout | None:
    if mapping.columns or "path" in headings:
        return None
    return next((layout for layout in public.LAYOUTS if layout.headings <= set(headings)), None)


def _fit(headings: list[str], mapping: Mapping) -> int:
    """How many columns this row would name as the headings, if they can identify an image."""
    if _layout(headings, mapping):
        return len(headings)
    columns = columns_of(headings, mapping)
    return len(columns) if columns.keys() & {"path", *KEYS} else 0
