"""The invitations, and the public keys of the sites that have used theirs."""

import hashlib
import re
import secrets
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from mammofed.common.enrolment import SITE_NAME, Join
from mammofed.common.errors import UserError, unknown
from mammofed.common.storage import open_database

# One row an invitation. Only a token's hash is kept, so a copy of this file enrols no one.
_SCHEMA = """
CREATE TABLE sites (
    token TEXT PRIMARY KEY, name TEXT, expires REAL, revoked INTEGER DEFAULT 0,
    node_key BLOB UNIQUE, mask_key TEXT UNIQUE)
"""
_SITES = "SELECT name, node_key, mask_key, revoked FROM sites WHERE node_key IS NOT NULL"


class Site(NamedTuple):
    name: str
    node_key: bytes  # signs its calls to Flower
    mask_key: str  # agrees masks with the other sites
    revoked: bool


class Registry:
    def __init__(self, file: Path) -> None:
        self._database = open_database(file, _SCHEMA, 1, durable=True)
        self._lock = threading.RLock()

    def invite(self, name: str, expires: datetime) -> str:
        """A new token, which replaces any unused one for that name."""
        if not re.fullmatch(SITE_NAME, name):
            raise UserError(
                f"{name!r} cannot name a site: use up to 48 letters, digits and dashes."
            )
        if any(site.name == name and not site.revoked for site in self.sites()):
            raise UserError(
                f"{name!r} is already enrolled: `mammofed revoke` it to invite it anew."
            )
        token = secrets.token_hex(32)
        with self._lock, self._database as database:
            database.execute("UPDATE sites SET revoked = 1 WHERE name = ?", (name,))
            database.execute(
                "INSERT INTO sites (token, name, expires) VALUES (?, ?, ?)",
                (_hash(token), name, expires.timestamp()),
            )
        return token

    def enrol(self, join: Join, node_key: bytes) -> str:
        """The site's name. The same keys may ask twice, since a first reply can be lost."""
        keys, token = (node_key, join.mask_key), _hash(join.token)
        with self._lock, self._database as database:
            row = database.execute(
                "SELECT name, expires, revoked, node_key, mask_key FROM sites WHERE token = ?",
                (token,),
            ).fetchone()
            if row is None:
                fault = "was not issued by this coordinator"
            elif row[3] and row[3:] != keys:
                fault = "has already been used"
            elif row[2]:
                fault = "has been revoked or replaced"
            elif not row[3] and row[1] < datetime.now(UTC).timestamp():
                fault = "has expired"
            elif database.execute(
                "UPDATE OR IGNORE sites SET node_key = ?, mask_key = ? WHERE token = ?",
                (*keys, token),
            ).rowcount:
                return row[0]
            else:
                fault = "came with the keys of another site"
        raise UserError(f"The invitation {fault}: ask the coordinator for a new one.")

    def revoke(self, name: str) -> None:
        with self._lock, self._database as database:
            if not database.execute(
                "UPDATE sites SET revoked = 1 WHERE name = ?", (name,)
            ).rowcount:
                names = [row[0] for row in database.execute("SELECT DISTINCT name FROM sites")]
                raise UserError(unknown("site", name, names) if names else "No site is invited.")

    def sites(self) -> list[Site]:
        """Every site that has ever joined, the earliest invitation first."""
        with self._lock:
            return [Site(*row) for row in self._database.execute(f"{_SITES} ORDER BY rowid")]

    def site_with(self, node_key: bytes) -> Site | None:
        with self._lock:
            rows = self._database.execute(f"{_SITES} AND node_key = ?", (node_key,)).fetchall()
        return Site(*rows[0]) if rows else None

    def invited(self) -> list[str]:
        """The names whose invitations are open."""
        query = "SELECT name FROM sites WHERE node_key IS NULL AND NOT revoked AND expires > ?"
        with self._lock:
            rows = self._database.execute(query, (datetime.now(UTC).timestamp(),))
            return [name for (name,) in rows]


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
