"""The audit log: one line of JSON for each release, each line naming the hash of the one before."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mammofed.common.errors import UserError

FORMAT = 1


@dataclass(frozen=True)
class Head:
    """The newest line and its place. Kept apart from the log, it exposes a shortened log."""

    offset: int = 0
    line: bytes = b""

    def then(self, entry: dict[str, Any]) -> "Head":
        time = datetime.now(UTC).isoformat(timespec="seconds")
        fields = {"format": FORMAT, "time": time, **entry, "previous": _hash(self.line)}
        return Head(self.offset + len(self.line), json.dumps(fields).encode() + b"\n")


def write_head(log: Path, head: Head, durable: bool) -> None:
    """Writing at the head's own offset is repeatable, and so mends a line that a crash tore."""
    with os.fdopen(os.open(log, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(head.offset)
        if size < head.offset or not head.line.startswith(file.read()):
            raise UserError(f"The audit log {log} has been altered: restore it from a backup.")
        file.seek(head.offset)
        file.write(head.line)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def verified_entries(log: Path, head: Head) -> Iterator[dict[str, Any]]:
    """Each entry in turn. Raises UserError where the chain breaks."""
    previous = b""
    with log.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.endswith(f'"previous": "{_hash(previous)}"}}\n'.encode()):
                raise UserError(f"The audit log {log} was altered at or just before line {number}.")
            if previous:  # only now is it vouched for
                yield json.loads(previous)
            previous = line
    if previous != head.line:
        raise UserError(f"The audit log {log} was altered or cut short at its last line.")
    if previous:
        yield json.loads(previous)


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()
