"""Running the ServerApp and the ClientApp over an in-process Flower Grid."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar
from uuid import uuid4

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from mammofed.client.app import client_app
from mammofed.client.gate import Gate
from mammofed.server.app import server_app
from mammofed.server.federation import Transport

T = TypeVar("T")
_RUN = _COORDINATOR = 1


class LocalGrid(Grid):
    """Calls the ClientApp for each node in turn, so that one site at a time has all the cores."""

    def __init__(self, app: ClientApp, nodes: Iterable[int]) -> None:
        self._app, self._run = app, Run.create_empty(_RUN)
        self._contexts = {node: Context(_RUN, node, {}, RecordDict(), {}) for node in nodes}
        self._replies: dict[str, Message] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        replies = {
            uuid4().hex: self._app(message, self._contexts[message.metadata.dst_node_id])
            for message in messages
        }
        self._replies |= replies
        return list(replies)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(message_id) for message_id in message_ids]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def run_locally(job: Callable[[Transport], T], gates: Mapping[str, Gate]) -> T:
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = _RUN, _RUN, _COORDINATOR
    nodes = {name: node for node, name in enumerate(gates, _COORDINATOR + 1)}
    by_node = {node: gates[name] for name, node in nodes.items()}
    grid = LocalGrid(client_app(lambda context: by_node[context.node_id]), by_node)
    results: list[T] = []
    app = server_app(lambda transport: results.append(job(transport)), nodes)
    app(grid, Context(_RUN, _COORDINATOR, {}, RecordDict(), {}))
    return results[0]
