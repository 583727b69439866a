"""Starting Ray so that it contacts nothing but the cluster that the user named."""

import os
import site
import socket
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from mammofed.common.errors import UserError
from mammofed.common.storage import private_folder
from mammofed.common.terminal import say


def quiet_environment(cache: Path) -> dict[str, str]:
    """The variables under which a Ray that starts on this machine keeps to it."""
    # Even with usage statistics off, Ray asks three clouds' metadata addresses which cloud it is
    # on, unless its home folder has this file.
    home = private_folder(cache.absolute() / "ray-home")
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n", encoding="utf-8")
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this makes Ray use the loopback address on every system.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # What the workers would otherwise have found through the real home folder.
        "MAMMOFED_CACHE": str(cache.absolute()),
        "PYTHONUSERBASE": site.getuserbase(),
    }


def start_ray(cache: Path) -> None:
    """Join the cluster at RAY_ADDRESS, or start one here. It serves until this process ends."""
    if find_spec("ray") is None:
        raise UserError(
            'The ray engine needs Ray: in mammofed\'s folder, run pip install ".[ray]".'
        )
    address = os.environ.get("RAY_ADDRESS") or "local"
    environment = quiet_environment(cache) if address == "local" else {}
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host:  # Ray itself would try a dead address for over ten minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with patch.dict(os.environ, environment, RAY_USAGE_STATS_ENABLED="0"):
            _initialise(address)
    except (OSError, OverflowError, ValueError) as error:
        raise UserError(
            f"Ray could not be reached at {address!r} ({type(error).__name__}): check"
            " RAY_ADDRESS, or unset it to run on this machine."
        ) from error


def _initialise(address: str) -> None:
    import ray

    if not ray.is_initialized():
        say("Starting Ray." if address == "local" else f"Joining the Ray cluster at {address}.")
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # Ray's tips
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level="ERROR")
