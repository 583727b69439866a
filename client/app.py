"""The Flower ClientApp: it hands each message's bytes to the gate, and the gate's bytes back."""

from collections.abc import Callable

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from mammofed.client.gate import Gate


def client_app(gate_of: Callable[[Context], Gate]) -> ClientApp:
    app = ClientApp()

    @app.query()
    def respond(message: Message, context: Context) -> Message:
        request = message.content.config_records.get("mammofed", ConfigRecord()).get("bytes")
        reply = gate_of(context).respond(request if isinstance(request, bytes) else b"")
        return Message(RecordDict({"mammofed": ConfigRecord({"bytes": reply})}), reply_to=message)

    return app
