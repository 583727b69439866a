"""The Flower ServerApp, which gives a job a way to reach the sites."""

from collections.abc import Callable, Mapping, Sequence

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run

from mammofed.server.federation import Transport


class OneRunGrid(Grid):
    """The part of Flower's Grid that does not depend on how messages travel."""

    _run: Run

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


def server_app(job: Callable[[Transport], None], nodes: Mapping[str, int]) -> ServerApp:
    """`nodes` has each site's Flower node id."""
    app = ServerApp()
    names = {node: name for name, node in nodes.items()}

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        def exchange(request: bytes, sites: Sequence[str]) -> dict[str, bytes]:
            content = RecordDict({"mammofed": ConfigRecord({"bytes": request})})
            replies = grid.send_and_receive([Message(content, nodes[s], "query") for s in sites])
            return {names[r.metadata.src_node_id]: _payload(r) for r in replies if r.has_content()}

        job(exchange)

    return app


def _payload(reply: Message) -> bytes:
    payload = reply.content.config_records.get("mammofed", ConfigRecord()).get("bytes")
    return payload if isinstance(payload, bytes) else b""
