"""Dividing one cohort among sites, by patient."""

from collections.abc import Sequence

from mammofed.client.intake.records import Sample
from mammofed.client.splits import draw
from mammofed.common.settings import Settings

DEFAULT_SITES = 3


def partition(samples: Sequence[Sample], settings: Settings) -> dict[str, list[Sample]]:
    count = settings.simulation.sites or DEFAULT_SITES
    patients = {sample.record.patient for sample in samples}
    dealt = sorted(patients, key=lambda patient: draw("site", settings.seed, patient))
    home = {patient: f"site-{place % count + 1}" for place, patient in enumerate(dealt)}
    sites: dict[str, list[Sample]] = {f"site-{number + 1}": [] for number in range(count)}
    for sample in samples:
        sites[home[sample.record.patient]].append(sample)
    return sites
