"""What the admin's commands on studies share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from mammofed.client.ledger import Ledger
from mammofed.client.node.connection import Connection
from mammofed.client.site.home import Home
from mammofed.client.site.studies import SiteStudies
from mammofed.common.enrolment import find_study
from mammofed.common.errors import Refused, UserError
from mammofed.common.study import Study
from mammofed.common.terminal import say


def fetch_offers(home: Home) -> None:
    """So that a study can be read the moment it is proposed, whether or not the site runs."""
    studies, keys = SiteStudies(home), home.keys
    try:
        with closing(Connection(home.identity.coordinator, home.authority, keys.node)) as link:
            for study in link.offers():
                if study.roster.get(home.identity.name) == keys.public:
                    studies.offer(study)
    except (UserError, Refused) as error:
        say(f"New studies could not be fetched. {error}")


def find(home: Home, prefix: str) -> str:
    """The id of the study that begins with `prefix`."""
    studies = SiteStudies(home)
    if not find_study(prefix, studies.ids()):
        fetch_offers(home)
    if not (study_id := find_study(prefix, studies.ids())):
        raise UserError(f"No study begins with {prefix!r}: `mammofed-site studies` lists them.")
    return study_id


def admit(home: Home, study: Study) -> None:
    """Raises UserError now for a study that the gate would refuse later."""
    with _against_policy(home):
        home.policy.admit_study(study)
        Ledger(home.path).admit(study, home.policy)


def approve(home: Home, study: Study) -> None:
    studies = SiteStudies(home)
    cohort = studies.cohort(study)
    for line in (*cohort.notes, *(f"Set aside {s.path}. {s.reason}" for s in cohort.skipped)):
        say(line)
    patients = len({sample.record.patient for sample in cohort.samples})
    with _against_policy(home):
        home.policy.admit_cohort(patients, study)
    studies.approve(study, cohort.samples)
    say(f"Approved {study.id[:12]}, on {len(cohort.samples)} images of {patients} patients.")


@contextmanager
def _against_policy(home: Home) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        file = home.path / "policy.toml"
        raise UserError(f"This site's policy ({file}) refuses the study: {refusal}.") from None
