"""Joining a table's rows to files: by path, or else through DICOM headers."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import cache

from mammofed.client.intake.folders import Folder
from mammofed.client.intake.records import Record, Skipped, Unusable
from mammofed.client.intake.tables import Row
from mammofed.common.errors import UserError

UNLISTED = "No row of the table matches it: add one, or leave it out."


def join(rows: list[Row], folder: Folder) -> tuple[list[Record], list[Skipped], list[str]]:
    """A record for each row and file that belong together, the rows with no file, and notes."""

    @cache
    def files_by(key: str) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in folder.paths:
            if value := getattr(folder.header(path), key, None):
                files[value.casefold()].append(path)
        return files

    # In a table that gives paths, a patient's id alone must not claim all her images.
    by_path = any(row.record.path for row in rows)
    records, skipped, spread = [], [], 0
    findings = defaultdict(set)
    for row in rows:
        if not row.record.path and not row.record.side and row.record.label:
            findings[row.keys, row.record.date].add(row.record.label)
    for row in rows:
        keys = [pair for pair in row.keys if not (by_path and pair[0] == "patient_id")]
        try:
            if row.record.path:
                paths = [folder.find(row.record.path)]
            elif keys:
                key, value = keys[0]
                paths = _narrowed(files_by(key).get(value.casefold(), []), row, folder)
                if not row.record.side and len(paths) > 1:
                    if len(findings[row.keys, row.record.date]) > 1:
                        raise Unusable("Another row gives its images another label: add a side.")
                    spread += row.record.label in ("benign", "malignant")
            else:
                raise Unusable("It names no image: fill in its path.")
        except Unusable as error:
            skipped.append(Skipped(row.name, str(error)))
            continue
        masks = tuple(folder.root / folder.find(mask) for mask in row.masks)
        records += [replace(row.record, path=p, file=folder.root / p, masks=masks) for p in paths]
    if not records and not by_path:
        raise UserError(
            f"The table in {folder.root} has no path column, and no row matches a DICOM header"
            f" ({skipped[0].path}: {skipped[0].reason.partition(':')[0]}):"
            " add a column named path with each image's file name."
        )
    note = f"{spread:,} rows have no side, so their finding labels both breasts: add a side column."
    return records, skipped, [note] if spread else []


def unlisted(records: list[Record], folder: Folder) -> list[str]:
    """The folder's files that no record uses."""
    files = (file for record in records for file in (record.file, *record.masks))
    used = {os.path.abspath(file) for file in files}  # noqa: PTH100
    root = os.path.abspath(folder.root)  # noqa: PTH100
    return [path for path in folder.paths if f"{root}/{path}" not in used]


def _narrowed(paths: list[str], row: Row, folder: Folder) -> list[str]:
    """Of the images under a row's key, those of its side, view and date."""
    (key, value), record = row.keys[0], row.record
    wanted = {"side": record.side, "view": record.view} if key != "sop_uid" else {}
    if key == "patient_id":
        wanted["date"] = record.date
    wanted = {name: given for name, given in wanted.items() if given}
    headers = {path: folder.header(path) for path in paths}

    def agrees(path: str, name: str) -> bool:
        found = getattr(headers[path], name)
        # Without its side an image could be either breast; a view or date only narrows.
        return found == wanted[name] or (found is None and (name != "side" or len(paths) == 1))

    matches = [path for path in paths if all(agrees(path, name) for name in wanted)]
    if not matches:
        given = ", ".join(f"{name} {given}" for name, given in {key: value, **wanted}.items())
        raise Unusable(f"No usable image has {given}: export it, or correct the row.")
    if key == "patient_id" and len({getattr(headers[p], "date", None) for p in matches}) > 1:
        raise Unusable(f"Patient {value} has exams of several dates: add the date that it is for.")
    if len(matches) > 1 and (record.box or row.masks):
        raise Unusable("Its box or mask could belong to several images: add a path or a view.")
    return matches
