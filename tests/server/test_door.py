"""Who and what the coordinator's port turns away."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import tomli_w
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.proto.fleet_pb2 import ActivateNodeRequest, ActivateNodeResponse, PushMessagesRequest
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

from deployment import free_port
from mammofed.client.node import connection
from mammofed.client.node.connection import Connection, Unreachable
from mammofed.client.site import joining
from mammofed.client.site.home import Keys
from mammofed.common import enrolment
from mammofed.common.enrolment import Invitation, Join, trusting
from mammofed.common.errors import UserError
from mammofed.common.settings import load_settings
from mammofed.server.coordinator import certificates
from mammofed.server.coordinator.directory import initialise
from mammofed.server.coordinator.serving import bind
from mammofed.server.link import door
from mammofed.server.link.superlink import SuperLink

SOON = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = initialise(tmp_path_factory.mktemp("coordinator"), f"127.0.0.1:{free_port()}")
    door.open_door(SuperLink(directory.registry), directory, bind(directory, None))
    return directory


@pytest.fixture
def invite(directory, tmp_path):
    def write(expires=SOON, **changes):
        site = tmp_path.name[-40:]
        fields = {"site": site, "address": directory.address, "authority": directory.authority}
        token = directory.registry.invite(site, expires)
        invitation = Invitation(token=token, expires=SOON, **fields | changes)
        (file := tmp_path / token).write_text(tomli_w.dumps(invitation.model_dump()))
        return file

    return write


@pytest.fixture
def join(tmp_path):
    return lambda file, home="home", again=False: joining.join(
        tmp_path / home, file, tmp_path, again
    )


def connect(home):
    return Connection(home.identity.coordinator, home.authority, home.keys.node)


def test_an_invitation_works_once(invite, join):
    join(file := invite())
    with pytest.raises(UserError, match="already been used"):
        join(file, "another")


def test_an_expired_invitation_is_refused_whatever_its_file_says(invite, join):
    with pytest.raises(UserError, match="has expired"):
        join(invite(expires=datetime.now(UTC)))


def test_a_join_whose_reply_was_lost_can_be_repeated(directory, tmp_path):
    keys, token = Keys.create(tmp_path), directory.registry.invite("repeated", SOON)
    link = Connection(directory.address, directory.authority, keys.node)
    for _ in range(2):
        link.join(Join(token=token, mask_key=Keys.create(tmp_path).public))
    assert [site.name for site in directory.registry.sites()].count("repeated") == 1


def test_a_wrong_authority_is_named(invite, join):
    other = certificates.certificates_in(certificates.new_authority())
    with pytest.raises(UserError, match="certificate authority in the invitation"):
        join(invite(authority=other))


def test_an_unreachable_coordinator_is_named_with_the_cause(invite, join, monkeypatch):
    monkeypatch.setattr(joining, "_PATIENCE_SECONDS", 0)
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match=f"{re.escape(address)}: Connection refused"):
        join(invite(address=address))


def test_an_unknown_key_is_refused(directory):
    key = ec.generate_private_key(ec.SECP256R1())
    with pytest.raises(UserError, match="key is unknown"):
        Connection(directory.address, directory.authority, key).offers()


def test_a_revoked_key_is_refused_and_its_home_can_join_again(directory, invite, join):
    home = join(invite())
    link = connect(home)
    directory.registry.revoke(home.identity.name)
    with pytest.raises(UserError, match="revoked"):
        link.offers()
    assert connect(again := join(invite(), again=True)).offers() == ()
    assert again.keys.public != home.keys.public
    assert [entry["event"] for entry in again.memory.entries()] == ["joined"] * 2


def test_a_site_is_offered_only_the_studies_that_list_it(directory, invite, join):
    home = join(invite())
    settings = load_settings(model="lda", federation={"sites": [home.identity.name]})
    assert [study.id for study in connect(home).offers()] == []
    study = directory.propose(settings)
    assert [offered.id for offered in connect(home).offers()] == [study.id]


def test_another_version_is_refused(invite, join, monkeypatch):
    link = connect(join(invite()))
    headers = link._headers(0) | {enrolment.VERSION_HEADER: "9.9 (protocol 9)"}
    monkeypatch.setattr(link, "_headers", lambda _: headers)
    with pytest.raises(UserError, match=r"9\.9 \(protocol 9\): install the same version"):
        link.offers()


def test_oversized_and_malformed_messages_are_refused(invite, join, monkeypatch):
    link = connect(join(invite()))
    with pytest.raises(Unreachable, match="over the limit"):
        link.post("/v1/fleet/pull-messages", bytes(70_000))
    with pytest.raises(Unreachable, match="Invalid protobuf"):
        link.post("/v1/fleet/push-messages", b"\xff" * 9)
    with pytest.raises(Unreachable, match="malformed"):
        link.post(enrolment.JOIN_PATH, b"{")
    monkeypatch.setattr(connection.enrolment, "MAX_BODY_BYTES", 5)
    with pytest.raises(Unreachable, match="sent a message over the limit"):
        link.offers()


@pytest.mark.parametrize("metadata", [{"src_node_id": 1}, {"reply_to_message_id": ""}])
def test_a_site_can_send_nothing_but_its_own_replies(invite, join, metadata):
    link = connect(join(invite()))
    request = ActivateNodeRequest(public_key=link.public_key, heartbeat_interval=10)
    reply = link.post("/v1/fleet/activate-node", request.SerializeToString())
    node = ActivateNodeResponse.FromString(reply).node_id
    sent = {"metadata": {"src_node_id": node, "reply_to_message_id": "0"} | metadata}
    push = PushMessagesRequest(node={"node_id": node}, messages_list=[sent])
    with pytest.raises(UserError, match="only its own replies"):
        link.post("/v1/fleet/push-messages", push.SerializeToString())


def test_every_other_path_of_flower_gives_404(directory):
    paths = {path for _, path in PROTOBUF_REQUEST_TYPES} - door._LIMITS.keys()
    assert {path.split("/")[2] for path in paths} == {"control", "runtime", "fleet"}
    with httpx.Client(verify=trusting(directory.authority)) as client:
        for path in [*paths, "/", "/docs", "/openapi.json", "/health"]:
            for method in ("GET", "POST"):
                assert (
                    client.request(method, f"https://{directory.address}{path}").status_code == 404
                )
        assert client.post(f"https://{directory.address}/v1/fleet/pull-messages").status_code == 401


def test_a_users_own_certificate_is_checked_and_can_be_renewed(tmp_path):
    authority = certificates.new_authority()
    own = certificates.issue(authority, "fl.example.org")
    with pytest.raises(UserError, match=r"must name other\.example\.org"):
        initialise(tmp_path, "other.example.org:443", (own, authority))
    with pytest.raises(UserError, match="Sites would reject"):
        initialise(tmp_path, "fl.example.org:443", (own, certificates.new_authority()))
    directory = initialise(tmp_path, "fl.example.org:443", (own, authority))
    assert "PRIVATE" not in directory.authority
    directory.renew(newer := certificates.issue(authority, "fl.example.org"))
    assert directory.server_pem.read_bytes() == newer
