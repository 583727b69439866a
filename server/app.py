"""The Flower ServerApp, which gives a job a way to reach the sites."""

from collections.abc import Callable, Mapping, Sequence

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from mammofed.server.federation import Transport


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
