"""Finding a data set's records, whichever way it is laid out."""

import re
from pathlib import Path

from mammofed.client.intake.records import Box, Record
from mammofed.client.intake.tables import read_table
from mammofed.common.errors import UserError

_MIAS_ROW = re.compile(r"^(mdb(\d+)) ([FGD]) \w+(?: ([BM]))?(?: (\d+) (\d+) (\d+))?", re.MULTILINE)
_MIAS_SIDE = 1024


def read_records(data: Path) -> list[Record]:
    if data.is_file() and data.suffix.lower() == ".csv":
        return read_table(data)
    if data.is_file():
        return [Record(data.name, data)]
    if not data.is_dir():
        raise UserError(f"There is no folder {data}: check the path.")
    if (data / "labels.csv").is_file():
        return read_table(data / "labels.csv")
    if (data / "Info.txt").is_file():
        return _mini_mias(data)
    files = sorted(file for file in data.rglob("[!.]*") if file.is_file())
    return [Record(file.relative_to(data).as_posix(), file) for file in files]


def _mini_mias(folder: Path) -> list[Record]:
    files = {file.stem: file for file in sorted(folder.glob("mdb*"))}
    records = []
    rows = _MIAS_ROW.findall((folder / "Info.txt").read_text("latin-1"))
    for name, number, tissue, severity, *circle in rows:
        file, box = files.get(name, folder / f"{name}.pgm"), None
        if all(circle):
            x, y, radius = map(int, circle)
            box = Box(x - radius, _MIAS_SIDE - y - radius, 2 * radius, 2 * radius)
        records.append(
            Record(
                file.name,
                file,
                patient=f"mias-{(int(number) + 1) // 2:03}",
                label="malignant" if severity == "M" else "benign" if severity else "normal",
                side="L" if int(number) % 2 else "R",
                view="MLO",
                density="FGD".index(tissue) + 1,
                box=box,
            )
        )
    return records
