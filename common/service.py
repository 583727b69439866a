"""What the two long-running commands share."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mammofed.common.allocator import reuse_memory
from mammofed.common.errors import UserError
from mammofed.common.terminal import printable


class _Lines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@contextmanager
def service(folder: Path, command: str) -> Iterator[None]:
    """Be the one process that serves `folder`, log to stderr, and stop when told to."""
    try:
        held = _lock(folder).acquire(timeout=2)  # `is_running` may hold it for an instant
    except Timeout:
        raise UserError(f"`{command}` is already running on {folder}: stop that one.") from None
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger("mammofed").addHandler(handler)
    logging.getLogger("mammofed").setLevel(logging.INFO)
    for stop in (signal.SIGINT, signal.SIGTERM):
        # Every step survives a crash, so there is nothing to wind down.
        signal.signal(stop, lambda *_: os._exit(0))
    reuse_memory()
    with held:
        yield


def is_running(folder: Path) -> bool:
    try:
        with _lock(folder).acquire(timeout=0.1):
            return False
    except Timeout:
        return True


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / "service.lock", mode=0o600)
