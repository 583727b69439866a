"""The site's loop over Flower's Fleet API: poll, call the ClientApp, reply."""

import logging
import secrets
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2, heartbeat_pb2, message_pb2
from flwr.proto.node_pb2 import Node
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from mammofed.client.node.connection import Connection, Unreachable
from mammofed.common.enrolment import HEARTBEAT_SECONDS
from mammofed.common.errors import UserError

log = logging.getLogger(__name__)


def work(connection: Connection, app: ClientApp) -> NoReturn:
    """Reconnects for ever. Raises UserError only if the site itself cannot go on."""
    trouble, delay = "not yet connected", 0.1
    while True:
        ended = threading.Event()
        try:
            node = _activate(connection)
            threading.Thread(target=_beat, args=(connection, node, ended), daemon=True).start()
            if trouble:
                log.info("Connected to %s.", connection.address)
            trouble = ""
            while True:
                _answer_next(connection, node, app)
                delay = 0.1
        except Unreachable as error:
            if str(error) != trouble:
                log.warning("%s Trying again.", error)
            trouble = str(error)
        finally:
            ended.set()
        time.sleep(delay := min(2 * delay, 4))


def _activate(connection: Connection) -> Node:
    request = fleet_pb2.ActivateNodeRequest(
        public_key=connection.public_key, heartbeat_interval=HEARTBEAT_SECONDS
    )
    reply = _call(connection, "activate-node", request, fleet_pb2.ActivateNodeResponse)
    return Node(node_id=reply.node_id)


def _beat(connection: Connection, node: Node, ended: threading.Event) -> None:
    """From a thread of its own, so that an answer may take hours."""
    beat = heartbeat_pb2.SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_SECONDS)
    while not ended.wait(HEARTBEAT_SECONDS / 2):
        with suppress(UserError):  # the loop will meet the same trouble, and report it
            connection.post("/v1/fleet/send-node-heartbeat", beat.SerializeToString())


def _answer_next(connection: Connection, node: Node, app: ClientApp) -> None:
    if (message := _poll(connection, node)) is None:
        return
    run, name = message.metadata.run_id, message.metadata.message_id
    reply = app(message, Context(run, node.node_id, {}, RecordDict(), {}))
    # A late answer would complete the masks of a round that was given up, so it stays here.
    lookup = message_pb2.PullObjectRequest(node=node, run_id=run, object_id=name)
    if _call(connection, "pull-object", lookup, message_pb2.PullObjectResponse).object_found:
        reply.metadata.__dict__["_message_id"] = secrets.token_hex(32)
        push = fleet_pb2.PushMessagesRequest(node=node, messages_list=[message_to_proto(reply)])
        connection.post("/v1/fleet/push-messages", push.SerializeToString())


def _poll(connection: Connection, node: Node) -> Message | None:
    request = fleet_pb2.PullMessagesRequest(node=node)
    found = _call(connection, "pull-messages", request, fleet_pb2.PullMessagesResponse)
    if not found.messages_list:
        return None
    with suppress(ValueError, TypeError):
        message = message_from_proto(found.messages_list[0])
        if message.has_content() and message.metadata.message_type == "query":
            return message
    raise Unreachable(connection.address, "it sent a malformed message.")


def _call(connection: Connection, name: str, request: Any, reply: Any) -> Any:
    try:
        return reply.FromString(connection.post(f"/v1/fleet/{name}", request.SerializeToString()))
    except DecodeError:
        raise Unreachable(connection.address, "it sent a malformed message.") from None
