"""`mammofed serve`: the SuperLink, and a thread for each study that has work left."""

import logging
import socket
import time
from contextlib import suppress
from ipaddress import ip_address

from mammofed.common.enrolment import split_address
from mammofed.common.errors import UserError
from mammofed.common.service import service
from mammofed.common.storage import write_atomically
from mammofed.server.coordinator import certificates
from mammofed.server.coordinator.directory import Directory
from mammofed.server.coordinator.runner import Runner
from mammofed.server.coordinator.status import LIVE_FILE, Live

log = logging.getLogger(__name__)


def serve(directory: Directory, listen: str | None) -> None:
    with service(directory.path, "mammofed serve"):
        certificates.check(directory.server_pem.read_bytes(), directory.authority, directory.host)
        port = bind(directory, listen)  # callers queue here while Flower loads

        from mammofed.server.link.door import open_door
        from mammofed.server.link.superlink import SuperLink

        link = SuperLink(directory.registry)
        door = open_door(link, directory, port)
        log.info("Serving %s.", directory.address)
        runners: dict[str, Runner] = {}
        published = None
        while door.is_alive():
            for study_id, proposal in directory.proposals().items():
                if study_id not in runners and not proposal.stopped:
                    runners[study_id] = Runner(proposal, directory.path, link.connect)
                    runners[study_id].start()
            studies = {study_id: runner.progress() for study_id, runner in runners.items()}
            live = Live(online=link.online(), studies=studies).model_dump_json().encode()
            with suppress(OSError):  # a full disk must not stop the service
                if live != published:
                    write_atomically(directory.path / LIVE_FILE, live, durable=False)
                published = live
            time.sleep(0.2)
        raise UserError("The coordinator's port has closed: see the log above, and restart it.")


def bind(directory: Directory, listen: str | None) -> socket.socket:
    """Listen on every interface, unless the address is this machine's own loopback."""
    host, port = split_address(listen) if listen else (directory.host, directory.port)
    if not listen and not _loopback(host):
        host = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port} ({error.strerror}): free it, or give --listen."
        ) from None


def _loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
