"""Enrolling with an invitation."""

import hashlib
import ssl
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from mammofed.client import ledger
from mammofed.client.memory import Memory
from mammofed.client.node.connection import Connection, Unreachable
from mammofed.client.policy import Policy
from mammofed.client.site.home import AUTHORITY_FILE, POLICY_FILE, SITE_FILE, Home, Identity, Keys
from mammofed.common.enrolment import Invitation, Join, fingerprint, split_address, trusting
from mammofed.common.errors import UserError
from mammofed.common.schema import read_toml, template
from mammofed.common.storage import write_atomically

_PATIENCE_SECONDS = 8  # for a coordinator that is just starting
_POLICY_HEAD = """\
# This hospital's own rules, which the coordinator cannot loosen. Each is shown at its default:
# remove the # before a setting to change it. A change applies from the next request on.

"""


def join(path: Path, invitation_file: Path, data: Path, again: bool) -> Home:
    """site.toml is written last, so a `join` that fails can be repeated."""
    invitation = _read_invitation(invitation_file)
    if not data.exists():
        raise UserError(f"There is no {data}: give --data the folder with the images and labels.")
    joined = (path / SITE_FILE).exists()
    if joined and not again:
        raise UserError(
            f"{path} has already joined, and an invitation works once: add --again to take new"
            " keys with a new invitation."
        )
    folder = f"keys/{hashlib.sha256(invitation.token.encode()).hexdigest()[:12]}"
    keys = Keys.create(path / folder)
    _enrol(invitation, keys)
    if not (path / POLICY_FILE).exists():
        write_atomically(path / POLICY_FILE, (_POLICY_HEAD + template(Policy)).encode())
    # A ledger is made only where nothing can have been released.
    if not any((path / name).exists() for name in (SITE_FILE, ledger.FILE, "answers.sqlite")):
        ledger.Ledger.create(path)
    with closing(Home(path).memory if joined else Memory(path)) as memory:
        memory.note(event="joined", coordinator=invitation.address, key=fingerprint(keys.public))
    write_atomically(path / AUTHORITY_FILE, invitation.authority.encode())
    where = str(data.resolve())
    Identity(name=invitation.site, coordinator=invitation.address, data=where, keys=folder).save(
        path
    )
    return Home(path)


def _read_invitation(file: Path) -> Invitation:
    values = read_toml(file)
    try:
        invitation = Invitation.model_validate(values)
        split_address(invitation.address)
        trusting(invitation.authority)
    except (ValueError, TypeError, ssl.SSLError):
        raise UserError(
            f"{file} is no invitation, or a damaged one: ask the coordinator to send it again."
        ) from None
    if invitation.expires < datetime.now(UTC):
        raise UserError(
            f"The invitation expired on {invitation.expires:%Y-%m-%d}: ask the coordinator for a"
            " new one."
        )
    return invitation


def _enrol(invitation: Invitation, keys: Keys) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with closing(Connection(invitation.address, invitation.authority, keys.node)) as connection:
        while True:
            try:
                return connection.join(Join(token=invitation.token, mask_key=keys.public))
            except Unreachable as error:
                if not error.closed_port or time.monotonic() > deadline:
                    raise
                time.sleep(0.25)
