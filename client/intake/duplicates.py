"""The same image under two names or two patients."""

from collections import defaultdict

from mammofed.client.intake.records import Sample, Skipped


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
