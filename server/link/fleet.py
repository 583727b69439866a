"""Flower's Fleet API on its own. The Control and Runtime APIs are never mounted."""

from fastapi import Depends, FastAPI, HTTPException, Request
from flwr.proto.fleet_pb2 import PushMessagesRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware


def fleet_api(factory: LinkStateFactory) -> FastAPI:
    middleware = [
        Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
        Middleware(ProtobufTranslationMiddleware),
        Middleware(NodeAuthMiddleware),
    ]
    app = FastAPI(openapi_url=None, middleware=middleware)
    app.state.linkstate_factory, app.state.enable_supernode_auth = factory, True
    app.include_router(router, dependencies=[Depends(_own_replies_only)])
    return app


async def _own_replies_only(request: Request) -> None:
    """Flower would let a node send in another's name, or queue a request as the coordinator."""
    body = request.state.protobuf_request
    if not isinstance(body, PushMessagesRequest):
        return
    node, sent = body.node.node_id, [message.metadata for message in body.messages_list]
    if len(sent) != 1 or sent[0].src_node_id != node or not sent[0].reply_to_message_id:
        raise HTTPException(403, "A site may send only its own replies.")
    # Flower keeps a session for each root object, so one root a node keeps memory flat.
    del body.message_object_trees[:]
    body.message_object_trees.append(ObjectTree(object_id=f"{node:064x}"))
