"""The meaning of a table's cells. A cell that could mean two things raises ValueError."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal, TypeVar

from mammofed.client.intake.records import Box
from mammofed.common.tasks import LABELS, SPLITS, Label, Split

T = TypeVar("T")
DateOrder = Literal["day-first", "month-first"]

EMPTY = {"", "-", "--", "\u2013", "\u2014", "_", "?", "na", "n/a", "#n/a", "nan", "null"}
ANONYMOUS = {"removed", "anonymous", "anonymised", "anonymized", "anon", "unknown", "none"}
LABEL_NAMES: dict[str, Label] = {
    **{label: label for label in LABELS},
    "benign_without_callback": "benign",
}
SPLIT_NAMES: dict[str, Split] = {
    **{split: split for split in SPLITS},
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "testing": "test",
}
SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}
DENSITIES: dict[str, int | None] = {
    **{name: grade % 4 + 1 for grade, name in enumerate("1234abcd")},
    **{name: grade for grade, name in enumerate(["i", "ii", "iii", "iv"], 1)},
    "0": None,  # CBIS-DDSM's mark for a density that was not given
}
_VIEWS = {"craniocaudal": "CC", "cranio_caudal": "CC", "mediolateral_oblique": "MLO"}
_TIME = re.compile(r"[T ]\d{1,2}:\d\d.*")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


@lru_cache(4096)
def plain(text: str) -> str:
    """`Patient ID`, `patient-id` and `PATIENT_ID` alike."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


def choice(column: str, text: str, known: Mapping[str, T]) -> T | None:
    if not text:
        return None
    if (name := plain(text)) not in known or text.startswith("-") or "?" in text:
        names = ", ".join(list(known)[:8])
        raise ValueError(f"unknown {column} {text[:60]!r}; use one of {names}")
    return known[name]


def density(text: str) -> int | None:
    grade = re.sub(r"(?i)^(density|acr)[ _-]?|[.,]0+$", "", text)
    return choice("density", grade, DENSITIES)


def view(text: str) -> str | None:
    return _VIEWS.get(plain(text), text.upper()) or None


def birads(text: str) -> str:
    """`BI-RADS 4a` as `4a`."""
    return re.sub(r"^bi_?rads_?|(?<=\d)_0$", "", plain(text))


def identifier(column: str, text: str) -> str | None:
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+|#[A-Z/0]+[!?]|#+", text):
        raise ValueError(
            f"a spreadsheet has turned {column} into {text!r}; format the column as text"
            " and enter the values again"
        )
    # An apostrophe or ="..." is how people stop a spreadsheet from dropping leading zeros.
    return re.sub(r"""^'|^="(.*)"$""", r"\1", text) or None


def number(column: str, text: str) -> float | None:
    if not text:
        return None
    digits = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    # A space marks thousands, and so does a point or comma that the other one follows.
    digits = re.sub(r"(?<=\d)([\s'\u2019](?=\d{3}\b)|,(?=\d{3}\.)|\.(?=\d{3},))", "", digits)
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", digits):
        raise ValueError(f"the comma in {column} {text!r} may mark thousands; write it without")
    try:
        value = float(digits.removesuffix("%").replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e9:
        raise ValueError(f"{column} {text[:60]!r} is not a number; write one such as 12.5")
    return value / 100 if digits.endswith("%") else value


def box(cells: Mapping[str, str]) -> Box | None:
    texts = [cells.get(column, "") for column in Box._fields]
    if not any(texts):
        return None
    for column, text in zip(Box._fields, texts, strict=True):
        if not text:
            raise ValueError(f"its box has no {column}; give x, y, width and height, or none")
        if re.fullmatch(r"[1-9]\.\d{3}", text):
            raise ValueError(f"the point in {column} {text!r} may mark thousands; write it without")
    found = Box(*(number(column, cells[column]) or 0 for column in Box._fields))
    if any(found) and min(found.width, found.height) <= 1:
        raise ValueError("its box is not over a pixel wide and high; give its size in pixels")
    return found if any(found) else None


def date_reader(column: Iterable[str], order: DateOrder | None) -> Callable[[str], str | None]:
    """Read a column's dates. One date such as 25/03/2024 settles the order for all of them."""
    found = [match for text in set(column) if (match := _NUMERIC_DATE.match(text))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    if order is None and day_first != month_first:
        order = "day-first" if day_first else "month-first"
    return lru_cache(None)(lambda text: _date(text, order) if text else None)


def _date(text: str, order: DateOrder | None) -> str:
    day = _TIME.sub("", text).strip(" ,")
    formats: tuple[str, ...] = _DATE_FORMATS
    if re.fullmatch(r"\d{5}([.,]\d+)?", day):
        return (_SPREADSHEET_EPOCH + timedelta(int(day[:5]))).isoformat()
    if re.fullmatch(r"\d{8}", day):
        formats = ("%Y%m%d",)
    elif match := _NUMERIC_DATE.fullmatch(day):
        if order is None and int(match[1]) != int(match[3]):
            raise ValueError(
                f"date {text!r} may have the day or the month first; write it as 2024-01-31,"
                ' or put dates = "day-first" or "month-first" in mapping.toml'
            )
        year = "%Y" if len(match[4]) == 4 else "%y"
        formats = (f"%m %d {year}" if order == "month-first" else f"%d %m {year}",)
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", re.sub(r"[-/.,\s]+", " ", day))
    for form in formats:
        try:
            return datetime.strptime(words, form).date().isoformat()
        except ValueError:
            continue
    raise ValueError(f"date {text[:60]!r} is not a date; write it as 2024-01-31")
