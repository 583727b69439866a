"""Dividing one cohort among sites, by patient."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.intake.records import Sample
from mammofed.client.policy import Policy
from mammofed.client.splits import draw
from mammofed.common.errors import UserError
from mammofed.common.settings import Settings
from mammofed.common.tasks import target

DEFAULT_SITES = 3
_LONGEST_NAME = 200
Patients = Sequence[Sequence[Sample]]  # each one's samples, in an order that the seed shuffles


def partition_kind(samples: Sequence[Sample], settings: Settings) -> str:
    """What was asked for; otherwise the table's own sites, unless a number of sites was given."""
    simulation = settings.simulation
    named = len({(sample.record.site or "").casefold() for sample in samples} - {""}) > 1
    return simulation.partition or ("site" if named and simulation.sites is None else "iid")


def partition(samples: Sequence[Sample], settings: Settings) -> dict[str, list[Sample]]:
    kind = partition_kind(samples, settings)
    if kind == "site":
        return _as_named(samples, settings.simulation.sites)
    count = settings.simulation.sites or DEFAULT_SITES
    patients = by_patient(samples)
    order = sorted(patients, key=lambda patient: draw("site", settings.seed, patient))
    homes = _DEALERS[kind]([patients[patient] for patient in order], count, settings)
    home = dict(zip(order, _topped_up(homes, count), strict=True))
    sites: list[list[Sample]] = [[] for _ in range(count)]
    for sample in samples:
        sites[home[sample.record.patient]].append(sample)
    return {f"site-{number}": own for number, own in enumerate(sites, 1)}


def by_patient(samples: Sequence[Sample]) -> dict[str | None, list[Sample]]:
    patients = defaultdict(list)
    for sample in samples:
        patients[sample.record.patient].append(sample)
    return patients


def class_of(sample: Sample, settings: Settings) -> int:
    found = target(settings.task, sample.record.label, sample.record.density)
    assert found is not None
    return found


def highest_classes(patients: Patients, settings: Settings) -> NDArray[Any]:
    return np.array([max(class_of(sample, settings) for sample in own) for own in patients], int)


def _in_turn(patients: Patients, count: int, settings: Settings) -> NDArray[Any]:
    return np.arange(len(patients)) % count


def _by_label(patients: Patients, count: int, settings: Settings) -> NDArray[Any]:
    """Each class is shared out in Dirichlet proportions of its own (Hsu et al. 2019)."""
    return _dirichlet(highest_classes(patients, settings), count, settings)


def _by_size(patients: Patients, count: int, settings: Settings) -> NDArray[Any]:
    return _dirichlet(np.zeros(len(patients)), count, settings)


def _dirichlet(groups: NDArray[Any], count: int, settings: Settings) -> NDArray[Any]:
    random, homes = np.random.default_rng(settings.seed), np.zeros(len(groups), int)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        ends = random.dirichlet([settings.simulation.alpha] * count).cumsum()
        homes[members] = np.searchsorted(ends[:-1], (np.arange(len(members)) + 0.5) / len(members))
    return homes


def _by_density(patients: Patients, count: int, settings: Settings) -> NDArray[Any]:
    """Equal sites, from the fattiest breasts to the densest. Unknown ones are dealt in turn."""
    density = np.array([max(sample.record.density or 0 for sample in own) for own in patients])
    known, homes = np.flatnonzero(density), _in_turn(patients, count, settings)
    if not known.size:
        raise UserError("The density partition needs a density column: add one to the table.")
    rising = known[np.argsort(density[known], kind="stable")]
    homes[rising] = np.arange(known.size) * count // known.size
    return homes


_DEALERS: dict[str, Callable[[Patients, int, Settings], NDArray[Any]]] = {
    "iid": _in_turn,
    "scanner": _in_turn,
    "label": _by_label,
    "size": _by_size,
    "density": _by_density,
}


def _topped_up(homes: NDArray[Any], count: int) -> NDArray[Any]:
    """Move patients from the largest site, until each has as many as a site's policy asks for."""
    least = min(Policy().min_patients, len(homes) // count)
    members = [list(np.flatnonzero(homes == site)) for site in range(count)]
    for site, own in enumerate(members):
        while len(own) < least:
            own.append(max(members, key=len).pop())
            homes[own[-1]] = site
    return homes


def _as_named(samples: Sequence[Sample], count: int | None) -> dict[str, list[Sample]]:
    """An id that two sites use stays at both. It has one split, so nothing leaks either way."""
    sites: dict[str, list[Sample]] = defaultdict(list)
    spelling: dict[str, str] = {}
    for sample in samples:
        name = sample.record.site
        if not name or len(name) > _LONGEST_NAME:
            raise UserError(
                f"{sample.record.path} has no site name of at most {_LONGEST_NAME} characters:"
                " fill in the table's site column, or deal the patients out with --sites."
            )
        sites[spelling.setdefault(name.casefold(), name)].append(sample)
    if count not in (None, len(sites)):
        raise UserError(f"The table's site column names {len(sites)} sites: leave out --sites.")
    return dict(sorted(sites.items()))
