"""A Flower Grid that hands messages straight to whatever hosts the ClientApp."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from mammofed.server.app import OneRunGrid

_RUN = COORDINATOR = 1


class Host(Protocol):
    """Where the sites run."""

    nodes: Mapping[str, int]

    def answer(self, messages: Sequence[Message]) -> list[Message]: ...

    def last_error(self, site: str) -> Exception | None: ...


def numbered(sites: Iterable[str]) -> dict[str, int]:
    return {name: node for node, name in enumerate(sites, COORDINATOR + 1)}


def context_of(node: int) -> Context:
    return Context(_RUN, node, {}, RecordDict(), {})


def identify() -> None:
    """Flower builds no message until its process has these."""
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = _RUN, _RUN, COORDINATOR


class DirectGrid(OneRunGrid):
    def __init__(self, host: Host) -> None:
        self._host, self._run = host, Run.create_empty(_RUN)
        self._replies: dict[str, Message] = {}

    def get_node_ids(self) -> Iterable[int]:
        return list(self._host.nodes.values())

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        replies = {uuid4().hex: reply for reply in self._host.answer(list(messages))}
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))
