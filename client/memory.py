"""What a site has released: stored answers, and the audit log that lists them."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

from mammofed.client import audit
from mammofed.common.catalog import QUERIES
from mammofed.common.errors import Code, Refused
from mammofed.common.messages import Ask
from mammofed.common.storage import open_database

LARGE = 1 << 20  # bytes; such an answer is dropped once the coordinator has moved on
_SCHEMA = """
CREATE TABLE answers (
    study TEXT, number INTEGER, queries TEXT, roster TEXT, size INTEGER, reply BLOB,
    PRIMARY KEY (study, number));
CREATE INDEX by_queries ON answers (study, queries);
CREATE TABLE asked (study TEXT, kind TEXT, times INTEGER, PRIMARY KEY (study, kind));
CREATE TABLE head (offset INTEGER, line BLOB);
INSERT INTO head VALUES (0, x'')
"""


class Memory:
    def __init__(self, home: Path, durable: bool = True) -> None:
        self.log, self._durable = home / "audit.jsonl", durable
        self._database = open_database(home / "answers.sqlite", _SCHEMA, 1, durable)

    @property
    def head(self) -> audit.Head:
        return audit.Head(*self._database.execute("SELECT offset, line FROM head").fetchone())

    def recall(self, ask: Ask, digest: str) -> bytes | None:
        """The stored reply to this very request. One that clashes with an earlier is refused."""
        roster = repr(sorted(ask.roster))
        row = self._database.execute(
            "SELECT queries, roster, reply FROM answers WHERE study = ? AND number = ?",
            (ask.study, ask.number),
        ).fetchone()
        if row and (row[:2] != (digest, roster) or row[2] is None):
            raise Refused(Code.REPEATED, f"request {ask.number} was answered and cannot be again")
        # The difference of two totals over different rosters would be one site's answer.
        if self._database.execute(
            "SELECT 1 FROM answers WHERE study = ? AND queries = ? AND roster != ?",
            (ask.study, digest, roster),
        ).fetchone():
            raise Refused(Code.REPEATED, "the same query was answered for another roster")
        if row:
            self.flush()
        return row[2] if row else None

    def asked(self, ask: Ask) -> Counter[str]:
        """The study's queries by kind, were `ask` answered too."""
        rows = self._database.execute("SELECT kind, times FROM asked WHERE study = ?", (ask.study,))
        return Counter(dict(rows)) + Counter(query.kind for query in ask.queries)

    def remember(self, ask: Ask, digest: str, reply: bytes) -> None:
        """Store and log a reply. It may leave only once this has returned."""
        kinds = Counter(query.kind for query in ask.queries)
        self.flush()
        with self._database as database:
            database.execute(
                "UPDATE answers SET reply = NULL"
                " WHERE study = ? AND size > ? AND reply IS NOT NULL AND number < ?",
                (ask.study, LARGE, ask.number),
            )
            database.execute(
                "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)",
                (ask.study, ask.number, digest, repr(sorted(ask.roster)), len(reply), reply),
            )
            database.executemany(
                "INSERT OR REPLACE INTO asked VALUES (?, ?, ?)",
                [(ask.study, kind, times) for kind, times in self.asked(ask).items()],
            )
            self._advance(
                event="release",
                study=ask.study,
                number=ask.number,
                queries=kinds,
                releases=sorted({QUERIES[kind][0] for kind in kinds}),
                masked_among=len(ask.roster),
                bytes=len(reply),
                sha256=hashlib.sha256(reply).hexdigest(),
            )
        self.flush()

    def note(self, **entry: Any) -> None:
        """Log an event that released no answer."""
        self.flush()
        with self._database:
            self._advance(**entry)
        self.flush()

    def flush(self) -> None:
        """Bring the log file up to the stored head."""
        audit.write_head(self.log, self.head, self._durable)

    def close(self) -> None:
        self._database.close()

    def _advance(self, **entry: Any) -> None:
        head = self.head.then(entry)
        self._database.execute("UPDATE head SET offset = ?, line = ?", (head.offset, head.line))
