"""Break a running study in many ways, and check that its model always comes out the same.

    python tests/benchmarks/failures.py [KILLS]

The coordinator and a site are each killed at KILLS random moments (20 by default) of an LDA study,
and at a quarter as many of a network study and a private one. It needs Linux, and no peers.
"""

import json
import random
import signal
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from deployment import COORDINATOR, SITES, Deployment, until

SLOW_ANSWER = """
import time
from mammofed.client.answers import ANSWERS
answer = ANSWERS["spread"]
ANSWERS["spread"] = lambda *arguments: time.sleep(65) or answer(*arguments)
"""
chance = random.Random(0)


def report(trial, times, outcome):
    print(f"| {trial} | {times} | {outcome} |", flush=True)


def reach(net, study, releases):
    """A random moment after that many releases, whatever the machine's speed."""
    until(lambda: len(net.releases(SITES[0], study)) >= releases, every=0.003)
    time.sleep(chance.uniform(0, 0.06))


def killed(net, victims, requests, **options):
    """One study, in which each of `victims` is killed and restarted once."""
    study = net.begin(**options)
    moments = sorted(chance.randint(1, requests) for _ in victims)
    for victim, moment in zip(victims, moments, strict=True):
        reach(net, study, moment)
        net.restart(victim)
    return study


def reference(net, **options):
    study = net.begin(**options)
    return net.model(study), len(net.releases(SITES[0], study))


def tiny_network(folder):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), folder / "tiny.safetensors")
    return {
        "model": "resnet18",
        "backbone": {"name": "test_resnet", "weights": str(folder / "tiny.safetensors")},
        "images": {"region_size": 32},
        "training": {"rounds": 12},
    }


def charged_once(home, study):
    with closing(sqlite3.connect(home / "ledger.sqlite")) as ledger:
        entries = [json.loads(text) for (text,) in ledger.execute("SELECT entry FROM entries")]
    numbers = [e["number"] for e in entries if e["study"] == study and e["kind"] == "charged"]
    return numbers and len(numbers) == len(set(numbers))


def interruptions(net, model):
    for trial, broken in {
        "Link cut for 5 s": net.relay.cut,
        "Site's disk full for 5 s": lambda: net.full_disk(SITES[1]),
        "Coordinator's disk full for 5 s": lambda: net.full_disk(COORDINATOR),
    }.items():
        study = net.begin()
        reach(net, study, 2)
        with broken():
            time.sleep(5)
            assert not net.status(study)["result"]
        assert net.model(study) == model
        report(trial, 1, "paused, then the same model")

    study = net.begin()
    reach(net, study, 2)
    net.processes[SITES[1]].send_signal(signal.SIGSTOP)
    until(lambda: net.status(study)["state"] == "paused", every=0.5)
    net.processes[SITES[1]].send_signal(signal.SIGCONT)
    assert net.model(study) == model
    report("Site frozen past its heartbeats", 1, "paused, then the same model")

    net.restart(SITES[1], SLOW_ANSWER)
    study = net.begin()
    assert net.model(study) == model
    net.restart(SITES[1])
    report("An answer that takes 65 s", 1, "the same model")


def main(kills):
    print("| Failure | Times | Outcome |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as root, Deployment(Path(root), relayed=True) as net:
        net.enrol()
        for site in SITES:
            net.start(site)
        model, requests = reference(net)
        for who, victims in {"the coordinator": [COORDINATOR], "a site": SITES}.items():
            for _ in range(kills):
                assert net.model(killed(net, [chance.choice(victims)], requests)) == model
            report(f"kill -9 of {who}, LDA", kills, "the same model; each answer released once")
        interruptions(net, model)

        mixed = [COORDINATOR, SITES[1]] * max(1, kills // 4)
        study = killed(net, mixed, 5, privacy={"epsilon": 5})
        net.model(study)
        assert all(charged_once(net.root / site, study) for site in SITES)
        report("kill -9 of either, private LDA", len(mixed), "each answer charged once")

        network = tiny_network(net.root)
        model, requests = reference(net, **network)
        assert net.model(killed(net, mixed, requests, **network)) == model
        report("kill -9 of either, network", len(mixed), "the same model")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
