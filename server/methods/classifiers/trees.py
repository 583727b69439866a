"""Single decision trees."""

from mammofed.common.predictors.trees import Trees
from mammofed.common.queries.view import View
from mammofed.server.methods.asking import Asker
from mammofed.server.methods.binning import Binned, binned
from mammofed.server.methods.classifiers.growing import Grown, Plan, grow
from mammofed.server.methods.classifiers.pruning import pruned
from mammofed.server.methods.explaining import explain_rules

BINS = 16


def tree(fed: Asker, view: View) -> Trees:
    table, plan = binned(fed, view, BINS), Plan(fed.settings.classical.depth or 5)
    return with_rules(fed, table, pruned(fed, table, grow(fed, table, plan)))


def id3(fed: Asker, view: View) -> Trees:
    table, plan = binned(fed, view, 4), Plan(fed.settings.classical.depth or 3, multiway=True)
    return with_rules(fed, table, pruned(fed, table, grow(fed, table, plan)))


def with_rules(fed: Asker, table: Binned, grown: Grown, title: str = "Rules") -> Trees:
    model = grown.model(table)
    explain_rules(fed, model, grown.patients, title)
    return model
