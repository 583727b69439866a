"""Files that only their owner can read, and that a crash never leaves half written."""

import os
import sqlite3
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from mammofed.common.errors import UserError


def cache_folder() -> Path:
    return Path(os.environ.get("MAMMOFED_CACHE") or user_cache_path("mammofed"))


def private_folder(path: Path) -> Path:
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_atomically(path: Path, data: bytes, durable: bool = True) -> None:
    """A `durable` file also survives a power cut."""
    handle, temporary = tempfile.mkstemp(dir=private_folder(path.parent), prefix=".partial-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(handle)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    if durable and os.name == "posix":  # the new name is the folder's data
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove_partial_files(folder: Path) -> None:
    """Clear what a killed `write_atomically` left. Only the folder's one writer may call this."""
    for file in folder.glob(".partial-*"):
        file.unlink()


def open_database(path: Path, schema: str, version: int, durable: bool) -> sqlite3.Connection:
    """Open or create a versioned SQLite file. A `durable` commit also survives a power cut."""
    private_folder(path.parent)
    if not path.exists():
        path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=60, check_same_thread=False)
    database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
    found = database.execute("PRAGMA user_version").fetchone()[0]
    if found > version:
        raise UserError(f"{path} was written by a newer mammofed: upgrade to read it.")
    if found == 0:
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript(
            f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT"
        )
    return database
