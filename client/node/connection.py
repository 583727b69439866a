"""Signed HTTPS calls to the one coordinator that a site trusts."""

import json
import ssl
from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.common.constant import TIMESTAMP_HEADER, TIMESTAMP_TOLERANCE
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import public_key_to_bytes, sign_message
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE

from mammofed.common import enrolment
from mammofed.common.enrolment import Join, Offers
from mammofed.common.errors import UserError
from mammofed.common.study import Study

TIMEOUT = httpx.Timeout(3 * enrolment.HOLD_SECONDS, connect=15)  # of silence, not of a transfer
_PIECE = 1 << 18


class Unreachable(UserError):
    """Trying again later may work."""

    def __init__(self, address: str, cause: str, closed_port: bool = False) -> None:
        super().__init__(f"Cannot reach the coordinator at {address}: {cause}")
        self.closed_port = closed_port


class Connection:
    def __init__(self, address: str, authority: str, key: EllipticCurvePrivateKey) -> None:
        self.address, self._key = address, key
        self.public_key = public_key_to_bytes(key.public_key())
        self._client = httpx.Client(verify=enrolment.trusting(authority), timeout=TIMEOUT)

    def join(self, request: Join) -> None:
        self.post(enrolment.JOIN_PATH, request.model_dump_json().encode())

    def offers(self) -> tuple[Study, ...]:
        try:
            return Offers.model_validate_json(self.post(enrolment.OFFERS_PATH, b"")).studies
        except ValueError:
            raise Unreachable(self.address, "its list of studies is malformed.") from None

    def post(self, path: str, body: bytes) -> bytes:
        """Raises Unreachable, or UserError if the coordinator turns this site away for good."""
        url, headers = f"https://{self.address}{path}", self._headers(len(body))
        try:
            with self._client.stream("POST", url, content=_pieces(body), headers=headers) as reply:
                content = self._read(reply)
        except httpx.HTTPError as error:
            raise _explained(self.address, error) from error
        if reply.is_success:
            return content
        try:
            detail = str(json.loads(content)["detail"])[:300]
        except (ValueError, KeyError, TypeError):
            detail = f"HTTP {reply.status_code}."
        if reply.status_code in (httpx.codes.FORBIDDEN, httpx.codes.UPGRADE_REQUIRED):
            raise UserError(f"The coordinator at {self.address} refused. {detail}")
        raise Unreachable(self.address, f"it turned the call away. {detail}")

    def close(self) -> None:
        self._client.close()

    def _read(self, reply: httpx.Response) -> bytes:
        limit = enrolment.MAX_BODY_BYTES
        too_large = Unreachable(self.address, f"it sent a message over the limit of {limit} bytes.")
        if int(reply.headers.get("content-length", 0)) > limit:
            raise too_large
        pieces = []
        for piece in reply.iter_raw():  # raw, so that nothing compressed is ever unpacked
            pieces.append(piece)
            if reply.num_bytes_downloaded > limit:
                raise too_large
        return b"".join(pieces)

    def _headers(self, length: int) -> dict[str, str]:
        # Flower accepts a stamp five minutes old but only seconds ahead; this allows for both.
        stamp = (datetime.now(UTC) - timedelta(seconds=TIMESTAMP_TOLERANCE / 2)).isoformat()
        signature = sign_message(self._key, stamp.encode())
        return {
            "content-type": PROTOBUF_MEDIA_TYPE,
            "content-length": str(length),
            "accept-encoding": "identity",
            enrolment.VERSION_HEADER: enrolment.VERSION,
            TIMESTAMP_HEADER: stamp,
            FLEET_HTTP_PUBLIC_KEY_HEADER: b64encode(self.public_key).decode(),
            FLEET_HTTP_SIGNATURE_HEADER: b64encode(signature).decode(),
        }


def _pieces(body: bytes) -> Iterator[bytes]:
    """The timeout covers one write, so a large body on a slow link goes in many."""
    return (body[start : start + _PIECE] for start in range(0, len(body), _PIECE))


def _explained(address: str, error: httpx.HTTPError) -> Unreachable:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Unreachable(
            address,
            f"its certificate fails against the certificate authority in the invitation"
            f" ({cause.verify_message.rstrip('.')}), so ask the coordinator whether it has changed"
            " and your network team whether a proxy inspects TLS.",
        )
    reason = getattr(cause, "strerror", None) or str(error) or type(error).__name__
    return Unreachable(
        address,
        f"{reason.rstrip('.')}; check that `mammofed serve` runs there and that the firewall lets"
        " this machine out.",
        closed_port=isinstance(cause, ConnectionRefusedError),
    )
