"""Pictures for the site's own staff: each image as models get it, and contact sheets."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mammofed.client.imaging.breast import resized
from mammofed.client.imaging.preparation import box_outline
from mammofed.client.intake import index
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.decoding import read_header
from mammofed.client.intake.pictures import lesion_mask, read_file
from mammofed.client.intake.records import Cohort, Record, Sample, Unusable
from mammofed.common.storage import private_folder
from mammofed.common.terminal import track

_COLUMNS, _ROWS, _TILE_WIDTH, _CAPTION = 12, 5, 150, 30
_COLOURS = {"malignant": (60, 60, 255), "benign": (90, 220, 90)}  # blue, green, red
_OTHER = (0, 220, 255)


def preview_names(samples: Sequence[Sample]) -> list[PurePosixPath]:
    """`<file stem>.png`, in subfolders where stems are equal, and numbered where paths are too."""
    paths = [PurePosixPath(sample.record.path) for sample in samples]
    sharing = defaultdict(set)
    for path in paths:
        sharing[_stem(path).casefold()].add(path.parent)
    names, taken, last = [], set(), defaultdict[str, int](lambda: 1)
    for path in paths:
        apart = len(sharing[_stem(path).casefold()]) > 1
        folders = [part for part in path.parent.parts if apart and part.strip("/.")]
        name = first = PurePosixPath(*folders, f"{_stem(path)}.png")
        while str(name).casefold() in taken:
            last[str(first)] += 1
            name = first.with_name(f"{_stem(path)}-{last[str(first)]}.png")
        taken.add(str(name).casefold())
        names.append(name)
    return names


def write_previews(cohort: Cohort, cache: Cache, folder: Path) -> None:
    pairs = zip(cohort.readable, preview_names(cohort.readable), strict=True)
    for sample, name in track(pairs, "Writing previews", len(cohort.readable)):
        _save(folder / name, cache.picture(sample.key).pixels)


def write_sheets(cohort: Cohort, cache: Cache, folder: Path) -> list[Path]:
    lesions = defaultdict(list)
    for row in cohort.lesions:
        lesions[row.file].append(row)
    starts = range(0, len(cohort.samples), _COLUMNS * _ROWS)
    files = [folder / f"contact-sheet-{page:03}.png" for page in range(1, len(starts) + 1)]
    for start, file in track(zip(starts, files, strict=True), "Drawing sheets", len(files)):
        samples = cohort.samples[start : start + _COLUMNS * _ROWS]
        tiles = [_tile(sample, lesions[sample.record.file], cache) for sample in samples]
        height = max(len(tile) for tile in tiles)
        rows, columns = -(-len(tiles) // _COLUMNS), min(len(tiles), _COLUMNS)
        sheet = np.full((rows * height, columns * (_TILE_WIDTH + 2), 3), 48, np.uint8)
        for place, tile in enumerate(tiles):
            top, left = place // _COLUMNS * height, place % _COLUMNS * (_TILE_WIDTH + 2)
            sheet[top : top + len(tile), left : left + _TILE_WIDTH] = tile
        _save(file, sheet)
    return files


def _stem(path: PurePosixPath) -> str:
    """A file named by its UID has dots, but no extension."""
    return path.name if path.suffix[1:].isdigit() else path.stem


def _tile(sample: Sample, lesions: list[Record], cache: Cache) -> NDArray[Any]:
    picture, record = cache.picture(sample.key), sample.record
    shape = min(_TILE_WIDTH * len(picture.pixels) // picture.pixels.shape[1], 600), _TILE_WIDTH
    grey = (resized(picture.pixels, *shape) >> 8).astype(np.uint8)
    tile = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    outlines = []
    if picture.lesion is not None:
        outlines.append((resized(picture.lesion * np.uint8(255), *shape), record.label))
    elif not isinstance(stored := index.stored(sample.key, cache), str):
        for row in lesions:
            with suppress(Unusable, OSError):  # check has named it already
                outlines.append((stored.placement.apply(_outline(row), shape), row.label))
    for outline, label in outlines:
        marked = (outline > outline.max() // 2).astype(np.uint8)
        contours, _ = cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(tile, contours, -1, _COLOURS.get(label or "", _OTHER))
    caption = np.full((_CAPTION, _TILE_WIDTH, 3), 48, np.uint8)
    facts = " ".join(filter(None, [record.label, record.side, record.view]))
    for baseline, text in ((12, _stem(PurePosixPath(record.path))[-22:]), (25, facts)):
        line = text.encode("ascii", "replace").decode()
        cv2.putText(caption, line, (2, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.38, (230,) * 3)
    return np.vstack([tile, caption])


def _outline(row: Record) -> NDArray[Any]:
    header = read_header(row.file)
    shape = header.height, header.width
    if row.box and not row.masks:
        return box_outline(row.box, shape)
    return lesion_mask([read_file(mask) for mask in row.masks], shape) * np.uint8(255)


def _save(file: Path, pixels: NDArray[Any]) -> None:
    private_folder(file.parent)
    file.touch(mode=0o600)
    file.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
