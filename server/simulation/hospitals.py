"""Standing up simulated hospitals that approve one study."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from mammofed.client.dataset import Dataset
from mammofed.client.gate import Gate
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.records import Sample
from mammofed.client.ledger import Ledger
from mammofed.client.memory import Memory
from mammofed.client.policy import Policy
from mammofed.common.backbones import fetch_backbone
from mammofed.common.errors import Code, UserError
from mammofed.common.masking import public_key
from mammofed.common.settings import Settings
from mammofed.common.study import Study
from mammofed.server.federation import Federation, SiteRefused, Transport
from mammofed.server.simulation.engines import run_locally

T = TypeVar("T")
Sites = Mapping[str, Sequence[Sample]]

# A simulated site's errors reach the user through `federate`, not through a log.
logging.getLogger("mammofed.client.gate").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class _Approval:
    dataset: Dataset

    def offer(self, study: Study) -> None:
        """A simulated site has decided already."""

    def approved(self, study_id: str) -> Dataset | None:
        return self.dataset if study_id == self.dataset.study.id else None

    def finish(self, study_id: str, files: dict[str, bytes]) -> None:
        """The researcher's result folder is the only copy."""


def simulated_policy(settings: Settings, sites: int) -> tuple[Policy, list[str]]:
    """The default policy, loosened only as far as the study needs, and how it was loosened."""
    default, notes = Policy(), []
    if sites < default.min_sites:
        notes.append(f"allow a study of fewer than {default.min_sites} sites")
    if not settings.federation.masking:
        notes.append("allow answers without masks")
    if "statistics" in settings.method.releases:
        notes.append("release statistics")
    policy = Policy(
        min_sites=min(sites, default.min_sites),
        lifetime_epsilon=max(default.lifetime_epsilon, settings.privacy.epsilon or 0),
        lifetime_delta=settings.privacy.delta,
        require_masking=settings.federation.masking,
        releases=tuple(dict.fromkeys([*default.releases, *settings.method.releases])),
    )
    return policy, [f"The simulated sites {note}; a real one refuses by default." for note in notes]


@contextmanager
def hospitals(
    settings: Settings, sites: Sites, cache: Cache
) -> Iterator[tuple[Study, dict[str, Gate]]]:
    keys = {name: X25519PrivateKey.generate() for name in sites}
    roster = {name: public_key(key) for name, key in keys.items()}
    study = Study(settings=settings, roster=roster, backbone=fetch_backbone(cache.folder, settings))
    policy, _ = simulated_policy(settings, len(sites))
    with ExitStack() as stack:
        homes = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mammofed-")))
        gates = {}
        for place, (name, samples) in enumerate(sites.items()):
            memory = stack.enter_context(closing(Memory(homes / str(place), durable=False)))
            approval = _Approval(Dataset(study, samples, cache))
            gates[name] = Gate(
                name,
                keys[name],
                policy,
                approval,
                memory,
                Ledger.create(homes / str(place), durable=False),
            )
        yield study, gates


def pooled(sites: Sites) -> list[Sample]:
    """All sites' samples as one cohort. Equal ids at two sites stay two patients."""
    return [
        replace(sample, record=replace(sample.record, patient=f"{n}/{sample.record.patient}"))
        for n, samples in enumerate(sites.values())
        for sample in samples
    ]


def federate(
    job: Callable[[Federation], T],
    settings: Settings,
    sites: Sites,
    cache: Cache,
    tap: Callable[[Transport], Transport] = lambda transport: transport,
) -> T:
    """Run `job` as the coordinator of simulated sites. `tap` may stand between it and them."""
    with hospitals(settings, sites, cache) as (study, gates):
        try:
            return run_locally(lambda link: job(Federation(study, tap(link), cache.folder)), gates)
        except SiteRefused as refusal:
            # The researcher runs the sites too, so she may read what they kept to themselves.
            cause = gates[refusal.site].last_error
            if refusal.code == Code.FAILED and cause:
                raise cause from None
            if refusal.code == Code.POLICY:
                raise UserError(f"The policy of {refusal.site} refuses: {cause}.") from None
            raise
