"""Prepared pictures and their features, keyed by content and recipe."""

import hashlib
import threading
from collections.abc import Iterable
from pathlib import Path

import safetensors.numpy

from mammofed.client.imaging.picture import Picture
from mammofed.common.storage import open_database


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Cache:
    """An entry is written once and never changes: a study's snapshot is only a list of keys."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        schema = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)"
        self._database = open_database(folder / "cache.sqlite", schema, version=1, durable=False)
        self._lock = threading.Lock()

    def get(self, key: str) -> bytes | None:
        with self._lock:
            rows = self._database.execute("SELECT value FROM entries WHERE key = ?", (key,))
            return next((value for (value,) in rows.fetchall()), None)

    def __contains__(self, key: str) -> bool:
        with self._lock:
            rows = self._database.execute("SELECT 1 FROM entries WHERE key = ?", (key,))
            return bool(rows.fetchall())

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        """Store all of `entries` or, if interrupted, none."""
        entries = list(entries)
        with self._lock, self._database:
            self._database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?)", entries)

    def close(self) -> None:
        self._database.close()

    def picture(self, key: str) -> Picture:
        stored = self.get(key)
        if stored is None:
            raise KeyError(f"the cache in {self.folder} has lost a prepared image")
        return Picture(**safetensors.numpy.load(stored))


def packed(picture: Picture) -> bytes:
    return safetensors.numpy.save({k: v for k, v in vars(picture).items() if v is not None})
