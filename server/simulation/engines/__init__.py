"""Running the ServerApp here, and the ClientApp here or on Ray."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from flwr.app import Message

from mammofed.client.app import client_app
from mammofed.client.gate import Gate
from mammofed.client.intake.cache import Cache
from mammofed.common.study import Study
from mammofed.server.app import server_app
from mammofed.server.federation import Transport
from mammofed.server.simulation.engines import grid
from mammofed.server.simulation.gates import Member, open_gates

T = TypeVar("T")


class LocalHost:
    """Calls the ClientApp for each node in turn, so that one site at a time has all the cores."""

    def __init__(self, gates: Mapping[str, Gate]) -> None:
        self.nodes: Mapping[str, int] = grid.numbered(gates)
        self._gates = {node: gates[name] for name, node in self.nodes.items()}
        self._contexts = {node: grid.context_of(node) for node in self._gates}
        self._app = client_app(lambda context: self._gates[context.node_id])

    def answer(self, messages: Sequence[Message]) -> list[Message]:
        return [self._app(m, self._contexts[m.metadata.dst_node_id]) for m in messages]

    def last_error(self, site: str) -> Exception | None:
        return self._gates[self.nodes[site]].last_error


@contextmanager
def hosted(study: Study, members: Mapping[str, Member], cache: Cache) -> Iterator[grid.Host]:
    """The study's sites on the engine that it names. One site has nothing to run beside."""
    if study.settings.simulation.engine == "ray" and len(members) > 1:
        from mammofed.server.simulation.engines.ray_start import start_ray

        start_ray(cache.folder)
        from mammofed.server.simulation.engines.ray_host import ray_host

        with ray_host(study, members, cache) as host:
            yield host
    else:
        with open_gates(study, members, cache) as gates:
            yield LocalHost(gates)


def run_on(job: Callable[[Transport], T], host: grid.Host) -> T:
    grid.identify()
    results: list[T] = []
    app = server_app(lambda transport: results.append(job(transport)), host.nodes)
    app(grid.DirectGrid(host), grid.context_of(grid.COORDINATOR))
    return results[0]


def run_locally(job: Callable[[Transport], T], gates: Mapping[str, Gate]) -> T:
    return run_on(job, LocalHost(gates))
