"""A CSV file or a workbook as rows of text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from mammofed.client.intake import limits
from mammofed.common.errors import UserError, unknown

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
SUFFIXES = (".csv", ".tsv", *WORKBOOKS)
Lines = Iterator[tuple[int, list[str]]]  # numbered as a spreadsheet shows them
_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)["']""")


def readings(table: Path, sheet: str | None = None) -> Iterator[Lines]:
    """Each way to read the file: by each separator, or sheet by sheet."""
    if table.stat().st_size > limits.MAX_TABLE_BYTES:
        raise _too_large(table, f"{limits.MAX_TABLE_BYTES // limits.MIB} MiB")
    content = table.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from (_bounded(rows, table) for rows in _sheets(content, table, sheet))
        return
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise UserError(f"{table} is not text or a workbook: save it as CSV in UTF-8, or as xlsx.")
    for separator in ",;\t|":
        yield _bounded(_separated(str(text), separator, table), table)


def _bounded(rows: Iterable[list[str]], table: Path) -> Lines:
    cells = 0
    for number, row in enumerate(rows, 1):
        cells += len(row)
        if number > limits.MAX_ROWS or cells > limits.MAX_CELLS or len(row) > limits.MAX_COLUMNS:
            raise _too_large(table)
        if any(row := [cell.strip().strip("\u200b\ufeff") for cell in row]):
            yield number, row


def _separated(text: str, separator: str, table: Path) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error:
        raise UserError(
            f"{table} has a quotation mark that is never closed, or a huge cell, before line"
            f" {reader.line_num}: correct it."
        ) from None


def _sheets(content: bytes, table: Path, name: str | None) -> Iterator[Iterable[list[str]]]:
    try:
        if content.startswith(b"PK"):
            _check_unzipped(content, table)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in book.sheet_names:
            raise UserError(unknown("sheet", name, book.sheet_names))
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        for about in book.sheets_metadata:
            if about.name == name or (name is None and (about.typ, about.visible) == shown):
                rows = _unmerged(book.get_sheet_by_name(about.name, load_merged_cells=True))
                yield ([_text(cell) for cell in row] for row in rows)
    except (UserError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException:  # a panic in calamine is no Exception
        raise UserError(
            f"{table} is damaged, protected by a password or no Excel workbook:"
            " save it again as xlsx or CSV."
        ) from None


def _check_unzipped(content: bytes, table: Path) -> None:
    """calamine allocates the whole rectangle up to the furthest cell, however empty it is."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.getinfo("xl/workbook.xml")
        if sum(part.file_size for part in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            raise _too_large(table, f"{limits.MAX_WORKBOOK_BYTES // limits.MIB} MiB unzipped")
        for part in archive.infolist():
            rows, letters = 0, {b"A"}
            for cell in _CELL.finditer(archive.read(part)):
                # Formatting alone makes empty cells and rows, which take no room.
                end = cell.string.find(b">", cell.end())
                if cell.string[end - 1 : end] != b"/":
                    rows = max(rows, int(cell[2]))
                    letters.add(cell[1].upper())
            last = max(letters, key=lambda name: (len(name), name))[:8]
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
            if rows * columns > limits.MAX_CELLS:
                raise _too_large(table)


def _unmerged(sheet: CalamineSheet) -> list[list[Any]]:
    """A cell merged down several rows, such as a patient's id, holds for each of them."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, date):
        return cell.isoformat()
    return str(getattr(cell, "value", cell)).replace("\0", "")


def _too_large(table: Path, limit: str | None = None) -> UserError:
    limit = limit or (
        f"{limits.MAX_ROWS:,} rows, {limits.MAX_COLUMNS:,} columns or {limits.MAX_CELLS:,} cells"
    )
    return UserError(f"{table} is over the limit of {limit}: keep only what the study needs.")
