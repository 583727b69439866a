"""The gates of simulated sites, which have approved one study."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from mammofed.client.dataset import Dataset
from mammofed.client.gate import Gate
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.records import Sample
from mammofed.client.ledger import Ledger
from mammofed.client.memory import Memory
from mammofed.client.policy import Policy
from mammofed.common.settings import Settings
from mammofed.common.study import Study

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


@dataclass(frozen=True)
class Member:
    """All that it takes to stand a site up, in this process or another."""

    key: bytes
    samples: Sequence[Sample]


@contextmanager
def open_gates(
    study: Study, members: Mapping[str, Member], cache: Cache
) -> Iterator[dict[str, Gate]]:
    policy, _ = simulated_policy(study.settings, len(study.roster))
    with ExitStack() as stack:
        homes = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mammofed-")))
        gates = {}
        for place, (name, member) in enumerate(members.items()):
            home, key = homes / str(place), X25519PrivateKey.from_private_bytes(member.key)
            memory = stack.enter_context(closing(Memory(home, durable=False)))
            approval = _Approval(Dataset(study, member.samples, cache))
            ledger = Ledger.create(home, durable=False)
            gates[name] = Gate(name, key, policy, approval, memory, ledger)
        yield gates
