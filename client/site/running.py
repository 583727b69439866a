"""`mammofed-site run`: the gate, behind an outbound connection."""

import logging

from mammofed.client.app import client_app
from mammofed.client.gate import Gate
from mammofed.client.ledger import Ledger
from mammofed.client.node.connection import Connection
from mammofed.client.node.worker import work
from mammofed.client.site.home import Home
from mammofed.client.site.studies import SiteStudies
from mammofed.common.enrolment import fingerprint
from mammofed.common.service import service

log = logging.getLogger(__name__)


def run(home: Home) -> None:
    name, keys = home.identity.name, home.keys
    with service(home.path, "mammofed-site run"):
        home.memory.entries()  # an altered log stops the site here, with its cause
        gate = Gate(name, keys.mask, home.policy, SiteStudies(home), home.memory, Ledger(home.path))

        def current(context: object) -> Gate:
            gate.policy = home.policy
            return gate

        log.info("Site %s, with the key fingerprint %s.", name, fingerprint(keys.public))
        work(Connection(home.identity.coordinator, home.authority, keys.node), client_app(current))
