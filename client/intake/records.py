"""What intake knows about a cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mammofed.common.tasks import Label, Split


class Box(NamedTuple):
    """A lesion in its source image's pixels, from the top left."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, slots=True)
class Record:
    """One row of a table: an image, or one lesion in it."""

    path: str  # as the user knows it, relative to the data folder
    file: Path
    patient: str | None = None
    label: Label | None = None
    side: str | None = None  # L or R
    view: str | None = None
    density: int | None = None
    date: str | None = None  # ISO 8601
    site: str | None = None
    split: Split | None = None
    box: Box | None = None
    reader_score: float | None = None


@dataclass(frozen=True, slots=True)
class Sample:
    """What a model scores. `key` names its prepared picture in the cache."""

    record: Record
    key: str


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Cohort:
    samples: list[Sample]
    skipped: list[Skipped]


class Unusable(Exception):
    """This file is set aside, and the run goes on. The text gives the reason and the remedy."""
