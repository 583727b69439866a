"""The coordinator's one port. A caller is known by its key before any of its body is read."""

import asyncio
import logging
import socket
import sqlite3
import threading
from base64 import b64decode
from datetime import UTC, datetime

import uvicorn
from cryptography.exceptions import UnsupportedAlgorithm
from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_HEADER, TIMESTAMP_TOLERANCE
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from mammofed.common import enrolment
from mammofed.common.enrolment import JOIN_PATH, OFFERS_PATH, Join, Offers
from mammofed.common.errors import UserError
from mammofed.server.coordinator.directory import Directory
from mammofed.server.coordinator.registry import Site
from mammofed.server.link.fleet import fleet_api
from mammofed.server.link.superlink import SuperLink

log = logging.getLogger(__name__)
_ACTIVATE, _PULL, _PUSH = (
    f"/v1/fleet/{call}" for call in ("activate-node", "pull-messages", "push-messages")
)
_SMALL = 1 << 16
# Every path that is served, with the most bytes that a call to it may carry.
_LIMITS = {
    JOIN_PATH: _SMALL,
    OFFERS_PATH: _SMALL,
    _ACTIVATE: _SMALL,
    _PULL: _SMALL,
    _PUSH: enrolment.MAX_BODY_BYTES,
    "/v1/fleet/pull-object": _SMALL,
    "/v1/fleet/send-node-heartbeat": _SMALL,
}


def open_door(link: SuperLink, directory: Directory, port: socket.socket) -> threading.Thread:
    config = uvicorn.Config(
        _Door(link, directory),
        ssl_certfile=directory.server_pem,
        lifespan="off",
        ws="none",
        log_level="critical",
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,
        limit_concurrency=4000,  # two connections a site, for twice the largest roster
    )
    thread = threading.Thread(target=uvicorn.Server(config).run, args=([port],), daemon=True)
    thread.start()
    return thread


class _Door:
    def __init__(self, link: SuperLink, directory: Directory) -> None:
        self._link, self._directory, self._fleet = link, directory, fleet_api(link.factory)
        self._polls: dict[int, asyncio.Future[None]] = {}
        link.on_request = self._wake

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._serve(Request(scope, receive), send)
        except HTTPException as error:
            await JSONResponse({"detail": error.detail}, error.status_code)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _serve(self, request: Request, send: Send) -> None:
        scope, receive, path = request.scope, request.receive, request.scope["path"]
        if request.method != "POST" or path not in _LIMITS:
            raise HTTPException(404)
        _check_size(request.headers, _LIMITS[path])
        key = _signer(request.headers)
        if path == JOIN_PATH:
            _check_version(request.headers)
            self._enrol(await request.body(), key)
            return await Response()(scope, receive, send)
        site = self._enrolled(key)
        _check_version(request.headers)
        if path == OFFERS_PATH:
            offers = Offers(studies=tuple(self._directory.offers(site.mask_key)))
            return await Response(offers.model_dump_json())(scope, receive, send)
        node = self._link.heard(site)
        if path == _ACTIVATE:  # Flower turns away a restarted node that it still thinks online
            self._link.left(node)
        if path == _PULL:
            receive = _replay(await request.body(), receive)
            await self._hold(node, request.receive)
            self._enrolled(key)
        await self._fleet(scope, receive, send)
        if path == _PUSH:
            self._link.reply_arrived()

    def _enrol(self, body: bytes, key: bytes) -> None:
        try:
            name = self._directory.registry.enrol(Join.model_validate_json(body), key)
        except ValueError:
            raise HTTPException(400, "The request to join is malformed.") from None
        except UserError as error:
            raise HTTPException(403, str(error)) from None
        except sqlite3.OperationalError as error:
            raise HTTPException(503, f"It cannot use its disk ({error}).") from None
        log.info("%s has joined.", name)

    def _enrolled(self, key: bytes) -> Site:
        site = self._directory.registry.site_with(key)
        if site is None or site.revoked:
            fault = "has been revoked" if site else "is unknown there"
            raise HTTPException(403, f"This site's key {fault}: ask for a new invitation.")
        return site

    async def _hold(self, node: int, receive: Receive) -> None:
        """Keep a poll open until there is a request for it, so that a round starts at once."""
        poll = self._polls[node] = asyncio.get_running_loop().create_future()
        if self._link.has_request(node):
            return
        hung_up = asyncio.ensure_future(receive())
        await asyncio.wait(
            [poll, hung_up], timeout=enrolment.HOLD_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        superseded = self._polls[node] is not poll
        if not hung_up.cancel():
            if not superseded:
                self._link.left(node)
            raise ClientDisconnect
        if superseded:
            raise HTTPException(503, "Another process polls with this site's key.")

    def _wake(self, node: int) -> None:
        if poll := self._polls.get(node):
            poll.get_loop().call_soon_threadsafe(poll.cancel)  # which ends the wait on it


def _replay(body: bytes, then: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await then()

    return receive


def _check_size(headers: Headers, limit: int) -> None:
    if "transfer-encoding" in headers:
        raise HTTPException(411, "A message must state its length.")
    if int(headers.get("content-length", 0)) > limit:
        raise HTTPException(413, f"The message is over the limit of {limit} bytes.")


def _check_version(headers: Headers) -> None:
    if (theirs := headers.get(enrolment.VERSION_HEADER, "none")) != enrolment.VERSION:
        raise HTTPException(
            426,
            f"It runs mammofed version {enrolment.VERSION} and this site {theirs[:40]}:"
            " install the same version on both.",
        )


def _signer(headers: Headers) -> bytes:
    """The public key that signed the call, in Flower's scheme."""
    try:
        key, stamp = b64decode(headers[FLEET_HTTP_PUBLIC_KEY_HEADER]), headers[TIMESTAMP_HEADER]
        signature = b64decode(headers[FLEET_HTTP_SIGNATURE_HEADER])
        age = (datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds()
        signed = verify_signature(bytes_to_public_key(key), stamp.encode(), signature)
    except (KeyError, ValueError, TypeError, AttributeError, UnsupportedAlgorithm):
        signed = False
    if not signed:
        raise HTTPException(401, "The call is not signed with a site's key.")
    if not -SYSTEM_TIME_TOLERANCE < age < TIMESTAMP_TOLERANCE:
        raise HTTPException(401, "Its clock and this site's are minutes apart: set them right.")
    return key
