"""A coordinator and its hospitals as real processes, on loopback over TLS."""

import json
import resource
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from mammofed.client.site import deciding
from mammofed.client.site.home import Home
from mammofed.common.settings import load_settings
from mammofed.server.coordinator.directory import Directory
from mammofed.server.coordinator.status import status
from support import command, write_regions

SITES = ("east", "north", "south")
COORDINATOR = "coordinator"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=300, every=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(every)
    return found


def succeed(program, *arguments):
    done = command(program, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Relay:
    """A link from the sites to the coordinator that a test can cut."""

    def __init__(self, target):
        self._listener, self._target = socket.create_server(("127.0.0.1", 0)), target
        self.port, self._open, self._up = self._listener.getsockname()[1], [], True
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self):
        self._up = False
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)
        yield
        self._up = True

    def _accept(self):
        while True:
            threading.Thread(
                target=self._join, args=self._listener.accept()[:1], daemon=True
            ).start()

    def _join(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._target)) as far:
            if self._up:
                self._open += [near, far]
                threading.Thread(target=self._copy, args=(far, near), daemon=True).start()
                self._copy(near, far)

    @staticmethod
    def _copy(source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Deployment:
    """Set up by the documented commands. Leaving the block ends the processes that it started."""

    def __init__(self, root, relayed=False):
        self.root, self.port, self.processes = root, free_port(), {}
        self.relay = Relay(self.port) if relayed else None
        self.folder = root / COORDINATOR
        self.data = [write_regions(root / "data" / s, 30, n, s) for n, s in enumerate(SITES)]
        address = f"127.0.0.1:{self.relay.port if relayed else self.port}"
        succeed("mammofed", "init", self.folder, "--address", address)
        self.directory = Directory(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def enrol(self):
        self.start(COORDINATOR)
        until(lambda: "Serving" in self.log(COORDINATOR))
        for site, data in zip(SITES, self.data, strict=True):
            invitation = self.root / f"{site}.invitation"
            succeed("mammofed", "invite", self.folder, site, "--out", invitation)
            succeed(
                "mammofed-site", "join", self.root / site, "--invite", invitation, "--data", data
            )

    def start(self, name, patch=None):
        """`patch` is Python that a site runs before its command."""
        tools = Path(sys.executable).parent
        words = [tools / "mammofed-site", "run", self.root / name]
        if name == COORDINATOR:
            words = [tools / "mammofed", "serve", self.folder]
            words += ["--listen", f"127.0.0.1:{self.port}"] if self.relay else []
        elif patch:
            words[:1] = [
                sys.executable,
                "-c",
                f"{patch}\nfrom mammofed.client.cli import main\nmain()",
            ]
        with (self.root / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(words, stderr=log, cwd=self.root)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def restart(self, name, patch=None):
        self.kill(name)
        self.start(name, patch)

    @contextmanager
    def full_disk(self, name):
        """Every write to a file fails in that process."""
        pid = self.processes[name].pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def begin(self, approvers=SITES, **options):
        """Propose and approve a study without the cost of starting four commands."""
        study = self.directory.propose(load_settings(**{"model": "lda"} | options))
        for site in approvers:
            home = Home(self.root / site)
            deciding.find(home, study.id)
            deciding.approve(home, study)
        return study.id

    def status(self, study_id):
        return next(s for s in status(self.directory)["studies"] if s["id"] == study_id)

    def releases(self, site, study_id):
        lines = (self.root / site / "audit.jsonl").read_text().split("\n")[:-1]
        entries = (json.loads(line) for line in lines if study_id in line)
        return [entry["number"] for entry in entries if entry["event"] == "release"]

    def model(self, study_id):
        """The final model's bytes, once every site holds the same and has answered only once."""
        proposal = self.directory.find(study_id)
        until(
            lambda: proposal.stopped or (proposal.result.exists() and len(proposal.delivered) == 3)
        )
        assert not proposal.stopped, proposal.stopped
        requests = json.loads((proposal.result / "metrics.json").read_text())["rounds"]
        model = model_bytes(proposal.result)
        for site in SITES:
            assert model_bytes(self.root / site / "studies" / study_id / "result") == model
            assert self.releases(site, study_id) == list(range(requests))
            Home(self.root / site).memory.entries()
        return model


def model_bytes(result):
    return [(result / "model" / name).read_bytes() for name in ("model.json", "model.safetensors")]
