"""Three hospitals and a coordinator, as real processes."""

import json
import shutil
import stat
import time

import pytest

from deployment import COORDINATOR, SITES, Deployment, model_bytes, succeed, until
from mammofed.client.site.home import Home
from mammofed.client.site.studies import SiteStudies
from mammofed.common.errors import Code
from support import command, write_regions


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("hospitals"), relayed=True) as net:
        net.enrol()
        for site in SITES:
            net.start(site)
        yield net


@pytest.fixture(scope="module")
def simulated(net):
    succeed("mammofed", "simulate", *net.data, "--model", "lda", "--out", net.root / "simulated")
    return model_bytes(net.root / "simulated")


def held_up(net, study, site, code):
    return until(lambda: net.status(study)["waiting_for"].get(site) == code.value, every=0.2)


def test_the_documented_commands_give_the_simulators_model(net, simulated):
    (net.root / "study.toml").write_text('model = "lda"')
    study = succeed("mammofed", "propose", net.folder, net.root / "study.toml").strip()
    terms = succeed("mammofed-site", "studies", net.root / "north")
    status = json.loads(succeed("mammofed", "status", net.folder, "--json"))
    assert all(site["fingerprint"] in terms for site in status["sites"])
    assert "What will leave" in terms and "does not use differential privacy" in terms
    for site in SITES:
        assert not net.releases(site, study)
        succeed("mammofed-site", "approve", net.root / site, study[:10])
    assert net.model(study) == simulated
    assert (net.folder / "studies" / study / "report.html").exists()
    local = json.loads((net.root / "north/studies" / study / "result/metrics.json").read_text())
    assert local["released"]["answers"] == len(net.releases("north", study))
    assert "finished" in succeed("mammofed", "status", net.folder)
    assert "release" in succeed("mammofed-site", "audit", net.root / "north")


def test_private_keys_are_for_their_owner_alone(net):
    keys = [file for file in net.root.rglob("*.pem") if b"PRIVATE KEY" in file.read_bytes()]
    assert len(keys) == 8 and {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}


@pytest.mark.parametrize(("victim", "moment"), [(COORDINATOR, 2), ("north", 3), (COORDINATOR, 6)])
def test_a_killed_process_changes_nothing(net, simulated, victim, moment):
    study = net.begin()
    until(lambda: len(net.releases("east", study)) >= moment, every=0.002)
    net.restart(victim)
    assert net.model(study) == simulated


@pytest.mark.parametrize("broken", ["link", "north", COORDINATOR])
def test_a_cut_link_or_a_full_disk_only_pauses_a_study(net, simulated, broken):
    study = net.begin()
    until(lambda: net.releases("east", study), every=0.002)
    with net.relay.cut() if broken == "link" else net.full_disk(broken):
        time.sleep(1.5)
        assert not net.status(study)["result"]
    assert net.model(study) == simulated


def test_a_study_waits_for_approval_and_keeps_its_snapshot(net, simulated):
    study = net.begin(approvers=["east", "north"])
    held_up(net, study, "south", Code.NOT_APPROVED)
    until(lambda: net.status(study)["approved"] == ("east", "north"), every=0.2)
    assert net.model(net.begin()) == simulated  # and holds no other study up
    succeed("mammofed-site", "withdraw", net.root / "north", study)
    succeed("mammofed-site", "approve", net.root / "south", study)
    held_up(net, study, "north", Code.NOT_APPROVED)
    assert not any(net.releases(site, study) for site in SITES)
    write_regions(net.data[1], 40, seed=9, prefix="north")
    try:
        succeed("mammofed-site", "approve", net.root / "north", study)
        assert net.model(study) == simulated
    finally:
        shutil.rmtree(net.data[1])
        write_regions(net.data[1], 30, seed=1, prefix="north")


def test_the_policy_refuses_at_approval_and_at_the_gate(net):
    study, policy = net.begin(approvers=["north"]), net.root / "north/policy.toml"
    before = policy.read_text()
    policy.write_text("min_sites = 4")
    try:
        held_up(net, study, "north", Code.POLICY)
        refused = command("mammofed-site", "approve", net.root / "north", study)
        assert refused.returncode and "min_sites" in refused.stderr
    finally:
        policy.write_text(before)
    succeed("mammofed", "cancel", net.folder, study[:10])
    assert net.status(study)["state"] == "stopped"


def test_a_study_altered_at_the_coordinator_is_stopped(net):
    study = net.begin(approvers=["north"])
    file = net.folder / "work" / study / "study.json"
    file.write_text(file.read_text().replace('"masking": true', '"masking": false'))
    assert "altered" in net.status(study)["problem"]
    assert SiteStudies(Home(net.root / "north")).study(study).settings.federation.masking


def test_a_diverged_update_stops_the_study_at_its_site(net):
    nan = "from mammofed.client.answers import ANSWERS; import numpy as np\n"
    net.restart("south", nan + "ANSWERS['moments'] = lambda *_: np.array([np.nan])")
    study = net.begin()
    found = until(lambda: (s := net.status(study))["state"] == "stopped" and s, every=0.2)
    assert "'south'" in found["problem"] and Code.DIVERGED.value in found["problem"]
    assert not found["result"]


def test_an_edited_audit_log_fails_verification(net):
    home = net.root / "south"
    net.kill("south")
    assert "intact" in succeed("mammofed-site", "audit", home, "--verify")
    lines = (home / "audit.jsonl").read_bytes().splitlines(keepends=True)
    for edited in (lines[:-1], [lines[0].replace(b"joined", b"jointe"), *lines[1:]]):
        (home / "audit.jsonl").write_bytes(b"".join(edited))
        done = command("mammofed-site", "audit", home, "--verify")
        assert done.returncode and "altered" in done.stderr and "Traceback" not in done.stderr
