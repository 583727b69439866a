"""The same image under two names or two patients."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations, product

from mammofed.client.intake.cache import Cache
from mammofed.client.intake.index import stored_likeness
from mammofed.client.intake.likeness import alike
from mammofed.client.intake.records import Header, Sample, Skipped

_COMPARED = 4  # images of one encoding in a bucket; real images seldom share one at all


def with_resaved_copies(
    samples: list[Sample], headers: list[Header], marks: list[list[int]], cache: Cache
) -> list[Sample]:
    """Give one fingerprint to an image that two patients hold in different encodings.

    Copies in the same encoding have equal pixels, and so share a fingerprint already.
    """
    encodings = [(header.encoding, header.height, header.width) for header in headers]
    pairs: set[tuple[int, int]] = set()
    for band in zip(*marks, strict=True) if len(set(encodings)) > 1 else ():
        buckets: dict[int, dict[object, list[int]]] = defaultdict(dict)
        for place, mark in enumerate(band):
            buckets[mark].setdefault(encodings[place], []).append(place)
        for bucket in buckets.values():
            for ones, others in combinations(list(bucket.values())[: 2 * _COMPARED], 2):
                pairs.update(product(ones[:_COMPARED], others[:_COMPARED]))
    same: dict[str | None, str | None] = {}

    def root(fingerprint: str | None) -> str | None:
        while fingerprint in same:
            fingerprint = same[fingerprint]
        return fingerprint

    for one, other in ((samples[a], samples[b]) for a, b in sorted(pairs)):
        first, second = root(one.record.fingerprint), root(other.record.fingerprint)
        patients = {one.record.patient, other.record.patient} - {None}
        if first != second and len(patients) == 2:  # noqa: SIM102
            if alike(stored_likeness(one.key, cache), stored_likeness(other.key, cache)):
                same[second] = first
    return [
        Sample(replace(s.record, fingerprint=root(s.record.fingerprint)), s.key)
        if s.record.fingerprint in same
        else s
        for s in samples
    ]


def without_duplicates(samples: list[Sample]) -> tuple[list[Sample], list[Skipped]]:
    """Keep one copy of a patient's image, and none of an image whose copies disagree.

    An image filed under two patients is still one woman's, and nothing says whose. With every
    copy set aside it is on no side of a split, and counts towards no one else's contribution.
    """
    copies = defaultdict(list)
    for sample in samples:
        copies[sample.record.fingerprint].append(sample)
    kept, skipped = [], []
    for group in copies.values():
        owners = {sample.record.patient: sample for sample in group if sample.record.patient}
        if len(owners) > 1:
            first, second, *_ = owners.values()
            for sample in group:
                other = (second if sample.record.patient == first.record.patient else first).record
                reason = (
                    f"It is a duplicate of {other.path}, which is filed under patient"
                    f" {other.patient}: remove the wrong one, or give both one patient_id."
                )
                skipped.append(Skipped(sample.record.path, reason))
            continue
        lesions = defaultdict(list)
        for sample in group:
            lesions[sample.record.box, sample.key if sample.record.masks else None].append(sample)
        for same in lesions.values():
            first, *others = sorted(same, key=lambda s: (not s.record.patient, -s.record.severity))
            if labels := {s.record.label for s in others if s.record.label} - {first.record.label}:
                reason = (
                    f"It is a duplicate, labelled both {first.record.label} and {labels.pop()}"
                    f" ({first.record.path}, {others[-1].record.path}): remove the wrong one."
                )
                skipped += [Skipped(sample.record.path, reason) for sample in same]
            else:
                kept.append(first)
                reason = f"It is a duplicate of {first.record.path}, which is used: remove it."
                skipped += [Skipped(sample.record.path, reason) for sample in others]
    return kept, skipped
