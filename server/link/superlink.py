"""The SuperLink's state, in memory, and the Grid by which the ServerApp reaches the sites.

A message carries its content inline. Flower's object store would take six more calls for each,
and hash the content at every stop.
"""

import gc
import logging
import secrets
import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from flwr.app import Context, Message, RecordDict
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager

from mammofed.common.enrolment import HEARTBEAT_SECONDS
from mammofed.common.study import Study
from mammofed.server.app import OneRunGrid, server_app
from mammofed.server.coordinator.registry import Registry, Site
from mammofed.server.federation import Transport

_SWEEP_BYTES = 32 << 20


class SuperLink(OneRunGrid):
    def __init__(self, registry: Registry) -> None:
        logging.getLogger("flwr").setLevel(logging.CRITICAL)  # it logs every message
        self.factory = LinkStateFactory(
            FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), ObjectStoreFactory()
        )
        state = self.factory.state()
        assert isinstance(state, InMemoryLinkState)
        self._state, self._registry = state, registry
        self._heard: dict[int, str] = {}
        self._replied, self._unswept = threading.Condition(), 0
        self.on_request: Callable[[int], None] = lambda node: None
        run_id = state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        (self._run,) = state.get_run_info(run_ids=[run_id])
        task = self._run.primary_task_id
        assert task is not None
        state.claim_task(task)
        state.activate_task(task)
        # The task is this very process, which must not fail its run by being suspended a minute.
        state.task_token_store[task].active_until = datetime.max.replace(tzinfo=UTC)
        TaskIdentity.run_id, TaskIdentity.task_id = run_id, task
        TaskIdentity.node_id = SUPERLINK_NODE_ID

    def connect(self, study: Study, job: Callable[[Transport], None]) -> None:
        """Run `job` as a ServerApp over the sites that hold the study's keys."""
        by_key = {site.mask_key: site for site in self._registry.sites()}
        nodes = {name: self.node_of(by_key[key]) for name, key in study.roster.items()}
        context = Context(self._run.run_id, SUPERLINK_NODE_ID, {}, RecordDict(), {})
        server_app(job, nodes)(self, context)

    def node_of(self, site: Site) -> int:
        with self._state.lock:
            if (node := self._state.get_node_id_by_public_key(site.node_key)) is None:
                node = self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, site.node_key, 0)
                # After a restart a site gets time to call in before a quorum leaves it out.
                self._state.acknowledge_node_heartbeat(node, HEARTBEAT_SECONDS / 2)
            return node

    def heard(self, site: Site) -> int:
        """Count any call as a heartbeat."""
        node = self.node_of(site)
        self._state.acknowledge_node_heartbeat(node, HEARTBEAT_SECONDS)
        self._heard[node] = site.name
        return node

    def left(self, node: int) -> None:
        self._state.deactivate_node(node)

    def online(self) -> tuple[str, ...]:
        return tuple(sorted(self._heard[n] for n in self.get_node_ids() if n in self._heard))

    def has_request(self, node: int) -> bool:
        """Asked when a node polls. It answers one request at a time, so any other was lost."""
        with self._state.lock:
            state, found = self._state, False
            for name, message in state.message_ins_store.items():
                answered = name in state.message_ins_id_to_message_res_id
                if message.metadata.dst_node_id == node and not answered:
                    message.metadata.delivered_at, found = "", True
            return found

    def reply_arrived(self) -> None:
        with self._replied:
            self._replied.notify_all()

    def get_node_ids(self) -> Iterable[int]:
        return self._state.get_nodes(self._run.run_id)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        names = []
        for message in messages:
            name = message.metadata.__dict__["_message_id"] = secrets.token_hex(32)
            self._state.object_store.preregister(self._run.run_id, ObjectTree(object_id=name))
            self._state.store_message_ins(message)
            self.on_request(message.metadata.dst_node_id)
            names.append(name)
        return names

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        """For a node that is offline Flower makes up an error, and the request is withdrawn."""
        with self._state.lock:
            replies = self._state.get_message_res(set(message_ids), self._run.run_id)
            for reply in replies:
                self._state.delete_messages({reply.metadata.reply_to_message_id})
                self._state.object_store.delete(reply.metadata.reply_to_message_id)
                if reply.has_error():
                    self._state.object_store.delete(reply.metadata.message_id)
        return replies

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        """Waits for as long as a node keeps up its heartbeat, whatever the `timeout`."""
        messages = list(messages)
        pending, replies = set(self.push_messages(messages)), list[Message]()
        with self._replied:
            while True:
                replies += self.pull_messages(pending)
                if not (pending := pending - {r.metadata.reply_to_message_id for r in replies}):
                    break
                self._replied.wait(0.5)
        self._sweep([*messages, *replies])
        return replies

    def _sweep(self, messages: list[Message]) -> None:
        """Starlette leaves bodies in reference cycles, and Python collects by count, not size."""
        records = (
            r for m in messages if m.has_content() for r in m.content.config_records.values()
        )
        self._unswept += sum(len(v) for r in records for v in r.values() if isinstance(v, bytes))
        if self._unswept > _SWEEP_BYTES:
            self._unswept = 0
            gc.collect()
