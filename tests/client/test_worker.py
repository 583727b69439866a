"""The site's loop against the embedded SuperLink: a contract test of Flower's internal calls."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from deployment import free_port, until
from mammofed.client.app import client_app
from mammofed.client.node.connection import Connection
from mammofed.client.node.worker import work
from mammofed.client.site.home import Keys
from mammofed.common.enrolment import Join
from mammofed.common.errors import UserError
from mammofed.common.settings import load_settings
from mammofed.server.coordinator.directory import initialise
from mammofed.server.coordinator.serving import bind
from mammofed.server.link.door import open_door
from mammofed.server.link.superlink import SuperLink


@pytest.fixture
def pair(tmp_path):
    """A SuperLink, and one site that reverses each request."""
    directory, keys = initialise(tmp_path, f"127.0.0.1:{free_port()}"), Keys.create(tmp_path)
    link = SuperLink(directory.registry)
    open_door(link, directory, bind(directory, None))
    connection = Connection(directory.address, directory.authority, keys.node)
    token = directory.registry.invite("site", datetime.now(UTC) + timedelta(days=1))
    connection.join(Join(token=token, mask_key=keys.public))
    study, gate = directory.propose(load_settings(model="lda")), SimpleNamespace()
    gate.respond, calls, post = lambda request: request[::-1], [], connection.post
    connection.post = lambda path, body: calls.append(path) or post(path, body)

    def run():
        with suppress(UserError):
            work(connection, client_app(lambda _: gate))

    def exchange(request):
        replies = {}
        link.connect(study, lambda transport: replies.update(transport(request, ["site"])))
        return replies

    threading.Thread(target=run, daemon=True).start()
    until(link.online)
    yield SimpleNamespace(link=link, gate=gate, calls=calls, exchange=exchange)
    directory.registry.revoke("site")


def test_rounds_leave_nothing_behind_in_flowers_state(pair):
    for number in range(20):
        assert pair.exchange(bytes([number, 0])) == {"site": bytes([0, number])}
    state = pair.link.factory.state()
    assert state.num_message_ins() == state.num_message_res() == 0
    assert len(state.object_store) == len(state._object_push_sessions) == 1


def test_an_answer_to_a_withdrawn_request_never_leaves(pair):
    computing, may_finish = threading.Event(), threading.Event()
    pair.gate.respond = lambda _: (computing.set(), may_finish.wait(), b"late")[-1]
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(pair.exchange, b"request")
        computing.wait()
        (node,) = pair.link.get_node_ids()
        until(lambda: pair.link.left(node) or replies.done())  # as when its heartbeats stop
    polls = pair.calls.count("/v1/fleet/pull-messages")
    may_finish.set()
    until(lambda: pair.calls.count("/v1/fleet/pull-messages") > polls)
    assert replies.result() == {} and "/v1/fleet/push-messages" not in pair.calls
