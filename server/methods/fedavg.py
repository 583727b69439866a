"""Fine-tuning a pretrained network by federated averaging (McMahan et al. 2017)."""

from mammofed.common.nets.architectures import initial_network
from mammofed.common.predictors.network import Network
from mammofed.common.queries.training import Train
from mammofed.common.queries.view import View
from mammofed.server.budget import counts
from mammofed.server.federation import Federation


def fedavg(fed: Federation, view: View) -> Network:
    settings = fed.settings
    by_class = counts(fed, view.split).rows_by_class
    balance = tuple(by_class.min() / by_class) if settings.private else ()

    def step(network: Network, round_: int) -> Network:
        update = fed.sum(
            Train(view=view, model=network, round=round_, rows=by_class.sum(), balance=balance)
        )
        if not settings.private:
            fed.trace.plot("Training loss", update.loss)
        return network.with_flat(network.flat() + update.change)

    assert fed.backbone is not None
    start = initial_network(settings.backbone.name, fed.backbone, settings.classes, settings.seed)
    return fed.repeat(step, start, settings.training.rounds)
