"""A simulated study, from data folders to a result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.client.intake.records import Sample
from mammofed.client.policy import Policy
from mammofed.client.splits import labelled_cohort
from mammofed.common.errors import UserError
from mammofed.common.settings import Settings
from mammofed.common.storage import cache_folder
from mammofed.common.terminal import say
from mammofed.server.budget import counts
from mammofed.server.evaluation import Evaluation, evaluate, evaluate_sites
from mammofed.server.federation import Federation
from mammofed.server.pipeline import Outcome, TooFewPatients, fit, run_study
from mammofed.server.results import Result
from mammofed.server.simulation.hospitals import Sites, federate, pooled, simulated_policy
from mammofed.server.simulation.partitions import partition


def simulate(data: Sequence[Path], settings: Settings) -> Result:
    cache = Cache(cache_folder())
    sites, skipped = _load_sites(data, settings, cache)
    notes = simulated_policy(settings, len(sites))[1]
    for note in notes:
        say(note)
    say(f"Training {settings.model} across {len(sites)} sites.")
    outcome = federate(run_study, settings, sites, cache)
    outcome.trace.notes.extend(notes)
    result = Result(outcome, simulated=True, skipped=skipped)
    if settings.private:
        result = _made_exact(result, sites, cache)
    return _compared(result, settings, sites, cache) if settings.simulation.compare else result


def _made_exact(result: Result, sites: Sites, cache: Cache) -> Result:
    """Put the exact figures, which no real coordinator sees, beside a private study's own."""
    noisy = result.outcome
    settings, model = noisy.study.settings, noisy.model.predictor

    def exact(fed: Federation) -> Outcome:
        return replace(
            noisy,
            counts={split: counts(fed, split) for split in noisy.counts},
            evaluation=evaluate(fed, model, noisy.cut),
            sites=evaluate_sites(fed, model, noisy.cut),
        )

    outcome = federate(exact, settings.without_privacy(), sites, cache)
    result = replace(result, outcome=outcome, noisy=noisy.evaluation)
    wanted = settings.privacy.audit
    if wanted or (wanted is None and settings.method.family == "classical"):
        from mammofed.server.simulation.privacy_audit import audit

        say("Auditing the study's privacy.")
        return replace(result, audit=audit(noisy.study, model, sites, cache))
    return result


def _load_sites(data: Sequence[Path], settings: Settings, cache: Cache) -> tuple[Sites, int]:
    if len(data) > 1 and settings.simulation.sites not in (None, len(data)):
        raise UserError(f"Each of the {len(data)} data sets is one site: leave out --sites.")
    if len({path.resolve() for path in data}) < len(data):
        raise UserError("The same data set is named twice: give each site its own patients.")
    sites: dict[str, list[Sample]] = {}
    skipped = 0
    for path, name in zip(data, _site_names(data), strict=True):
        cohort = labelled_cohort(load_cohort(path, settings.images, cache), settings, path)
        for image in cohort.skipped:
            say(f"Set aside {image.path}. {image.reason}")
        sites[name] = cohort.samples
        skipped += len(cohort.skipped)
    if len(data) == 1:
        sites = partition(cohort.samples, settings)
    for name, samples in sites.items():
        patients, least = len({s.record.patient for s in samples}), Policy().min_patients
        if patients < least:
            raise UserError(
                f"Too few patients: {name} would have {patients} and a site needs {least},"
                " so add patients or use fewer sites."
            )
    patients = len({sample.record.patient for sample in pooled(sites)})
    if settings.private and settings.privacy.delta * patients >= 1:
        raise UserError(
            f"delta must be below one over the {patients} patients: lower privacy.delta."
        )
    return sites, skipped


def _site_names(data: Sequence[Path]) -> list[str]:
    """The folders' names where those differ, else the tables' names, else numbers."""
    paths = [path.resolve() for path in data]
    for names in [(p if p.is_dir() else p.parent).name for p in paths], [p.stem for p in paths]:
        if len(set(names)) == len(names):
            return names
    return [f"site-{number + 1}" for number in range(len(paths))]


def _compared(result: Result, settings: Settings, sites: Sites, cache: Cache) -> Result:
    """Add the pooled fit and each site's own, all tested on the federation's test patients."""
    everyone = {"pooled": pooled(sites)}

    def fitted_on(site: Sites) -> Evaluation:
        model, cut = federate(fit, settings, site, cache)
        return federate(
            partial(evaluate, model=model, cut=cut), settings.without_privacy(), everyone, cache
        )

    say("Fitting the pooled data, and each site alone.")
    alone: dict[str, Evaluation | str] = {}
    for name, samples in sites.items():
        try:
            alone[name] = fitted_on({name: samples})
        except TooFewPatients:
            alone[name] = "too few training patients in a class to fit alone"
    return replace(result, pooled=fitted_on(everyone), single_site=alone)
