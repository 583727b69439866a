import runpy
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from mammofed.common.errors import UserError
from mammofed.server.simulation import api
from mammofed.server.simulation.engines import ray_start

_ISOLATION = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/isolation.py"))
can_isolate, run_isolated = _ISOLATION["can_isolate"], _ISOLATION["run_isolated"]
needs_ray = pytest.mark.skipif(
    not (find_spec("ray") and can_isolate()), reason="needs Ray and a network namespace"
)
MAMMOFED = Path(sys.executable).with_name("mammofed")


def assert_same_as_local(done, regions, out, **options):
    assert done.returncode == 0, done.stderr
    api.simulate(regions, local := out.with_name("local"), **options)
    for file in ("metrics.json", "model/model.json", "model/model.safetensors"):
        assert (out / file).read_bytes() == (local / file).read_bytes()


@needs_ray
def test_ray_gives_the_local_engines_model(regions, tmp_path):
    out = tmp_path / "ray"
    command = [
        MAMMOFED,
        "simulate",
        regions,
        "--model",
        "logistic",
        "--engine",
        "ray",
        "--out",
        out,
    ]
    done = run_isolated(command, tmp_path, capture_output=True, text=True, timeout=400)
    assert_same_as_local(done, regions, out, model="logistic")


@needs_ray
def test_a_cluster_needs_no_shared_cache(regions, tmp_path):
    out, theirs = tmp_path / "ray", tmp_path / "their-cache"
    script = (
        'MAMMOFED_CACHE="$1" "$2" -m ray.scripts.scripts start --head --port 6390 --num-cpus 1'
        ' --include-dashboard false && shift 2 && RAY_ADDRESS=127.0.0.1:6390 "$@"'
    )
    command = [MAMMOFED, "simulate", regions, "--model", "lda", "--engine", "ray", "--out", out]
    command = ["sh", "-c", script, "sh", theirs, sys.executable, *command]
    done = run_isolated(command, tmp_path, capture_output=True, text=True, timeout=400)
    assert_same_as_local(done, regions, out, model="lda")
    assert (theirs / "cache.sqlite").exists()


def test_a_local_ray_is_given_no_reason_to_look_outside(tmp_path):
    environment = ray_start.quiet_environment(tmp_path)
    assert (Path(environment["HOME"]) / "ray_bootstrap_config.yaml").read_text()
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"


def test_without_ray_the_extra_is_named(regions, monkeypatch):
    monkeypatch.setattr(ray_start, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install .*\[ray\]"):
        api.simulate(regions, model="lda", engine="ray")


def test_a_dead_address_is_named_before_ray_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(ray_start, "find_spec", lambda name: True)
    monkeypatch.setattr(ray_start, "_initialise", lambda address: pytest.fail("Ray was started"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UserError, match="check RAY_ADDRESS"):
            ray_start.start_ray(tmp_path)
