"""What the coordinator keeps of a running study, so that a restart loses nothing."""

import json
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from mammofed.common import wire
from mammofed.common.errors import UserError
from mammofed.common.schema import Frozen
from mammofed.common.storage import open_database, remove_partial_files, write_atomically
from mammofed.common.wire import Array
from mammofed.server.trace import Trace

S = TypeVar("S", bound=Frozen)
_TRACE = TypeAdapter(Trace)


class Entry(Frozen):
    """One request. Without `sizes` it is still out; with them but no totals it was given up."""

    digest: str
    sites: tuple[str, ...]  # those asked, and then those that answered
    sizes: tuple[int, ...] | None = None  # bytes of one site's answer to each query
    totals: tuple[tuple[Array, ...], ...] = ()  # over all sites, or for each site; then by query


class Position(Frozen):
    """How far a `Federation.repeat` has come."""

    done: int = 0
    lost: int = 0
    requests: int


class _Checkpoint(Frozen):
    format: int = 1
    position: Position
    trace: str
    state: str
    arrays: dict[str, Array]


class Journal:
    def __init__(self, folder: Path, durable: bool = True) -> None:
        schema = "CREATE TABLE entries (number INTEGER PRIMARY KEY, entry BLOB)"
        self._folder = folder
        self._database = open_database(folder / "journal.sqlite", schema, 1, durable)
        self._deferred: dict[int, Entry] = {}
        remove_partial_files(folder)

    @property
    def begun(self) -> bool:
        found = self._database.execute("SELECT 1 FROM entries").fetchone()
        return bool(found or any(self._folder.glob("checkpoint-*")))

    def recall(self, number: int, digest: str) -> Entry | None:
        row = self._database.execute("SELECT entry FROM entries WHERE number = ?", (number,))
        for (stored,) in row.fetchall():
            entry = wire.decode(Entry, stored)
            if entry.digest != digest:
                raise UserError(
                    f"Request {number} came out differently after the restart: resume with the"
                    " software and the machine that began the study, or propose it again."
                )
            return entry
        return None

    def record(self, number: int, entry: Entry, defer: bool = False) -> None:
        """A deferred entry waits for `flush`, and is never written if a checkpoint comes first."""
        self._deferred[number] = entry
        if not defer:
            self.flush()

    def flush(self) -> None:
        """Due before any later request, on seeing which a site drops its large answers."""
        with self._database as database:
            for number, entry in self._deferred.items():
                row = (number, wire.encode(entry))
                database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", row)
        self._deferred.clear()

    def save(self, first: int, position: Position, state: Frozen, trace: Trace) -> None:
        """Replace the entries from request `first` on by the state that they led to."""
        text, arrays = wire.split(state)
        kept = json.dumps(_TRACE.dump_python(trace, warnings=False), default=lambda n: n.item())
        checkpoint = _Checkpoint(position=position, trace=kept, state=text, arrays=arrays)
        write_atomically(self._file(first), wire.encode(checkpoint))
        self._deferred.clear()
        with self._database as database:
            span = (first, position.requests - 1)
            database.execute("DELETE FROM entries WHERE number BETWEEN ? AND ?", span)

    def restore(self, first: int, kind: type[S], trace: Trace) -> tuple[Position, S] | None:
        """The checkpoint of the loop that began at request `first`. `trace` is set back to it."""
        if not self._file(first).exists():
            return None
        checkpoint = wire.decode(_Checkpoint, self._file(first).read_bytes())
        kept = _TRACE.validate_python(json.loads(checkpoint.trace))
        for field in fields(trace):
            if isinstance(mapping := getattr(trace, field.name), dict):  # keeps its default
                mapping.update(getattr(kept, field.name))
            else:
                setattr(trace, field.name, getattr(kept, field.name))
        return checkpoint.position, wire.join(kind, checkpoint.state, checkpoint.arrays)

    def close(self) -> None:
        self._database.close()

    def _file(self, first: int) -> Path:
        return self._folder / f"checkpoint-{first}.safetensors"
