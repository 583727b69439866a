"""Dividing a cohort by patient."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from mammofed.client.intake.records import Cohort, Sample, Skipped
from mammofed.common.errors import UserError
from mammofed.common.settings import Settings
from mammofed.common.tasks import SPLITS, Split, target


def draw(*parts: object) -> float:
    """A number in [0, 1) fixed by `parts` alone, so that no patient's lot moves another's."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:6]) / 2**48


def labelled_cohort(cohort: Cohort, settings: Settings, name: object) -> Cohort:
    """The samples that the study can learn from, in a fixed order and each with its split."""
    finding = "density" if settings.task == "density" else "label"
    samples, skipped = [], list(cohort.skipped)
    for sample in cohort.samples:
        record = sample.record
        if target(settings.task, record.label, record.density) is None:
            skipped.append(Skipped(record.path, f"It has no {finding}: add one to the table."))
        elif record.patient is None:
            skipped.append(Skipped(record.path, "It has no patient_id: add one to the table."))
        else:
            samples.append(sample)
    if not samples and not skipped:
        raise UserError(f"{name} holds no images: name a folder with images and a labels.csv.")
    if not samples:
        raise UserError(
            f"{name} has no usable image with a {finding} and a patient_id in a labels.csv;"
            f" the first, {skipped[0].path}, was set aside because"
            f" {skipped[0].reason[0].lower()}{skipped[0].reason[1:]}"
        )
    samples.sort(key=lambda sample: (sample.record.patient, sample.key))
    given = _given_splits(samples)
    named, kept = set(given.values()), []
    for sample in samples:
        record = sample.record
        split = given.get(record.patient)
        if record.split not in (None, split):
            reason = f"Its patient is also in the {split} split: give each patient one split."
            skipped.append(Skipped(record.path, reason))
        else:
            split = _split(record.patient, split, named, settings)
            kept.append(replace(sample, record=replace(record, split=split)))
    return Cohort(kept, skipped)


def _given_splits(samples: Sequence[Sample]) -> dict[str | None, Split]:
    """The table's split for each patient. Where her rows differ, she is held out."""
    return {
        sample.record.patient: split
        for split in SPLITS
        for sample in samples
        if sample.record.split == split
    }


def _split(patient: object, given: Split | None, named: set[Split], settings: Settings) -> Split:
    """Keep the table's split, and draw whichever held-out splits the table names for no one."""
    if given in ("validation", "test"):
        return given
    shares: dict[Split, float] = {
        "test": settings.split.test,
        "validation": settings.split.validation,
    }
    for split, share in shares.items():
        if split not in named and draw(split, settings.seed, patient) < share:
            return split
    return "train"
