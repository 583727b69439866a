"""Resuming from the journal, and training under a quorum."""

from contextlib import contextmanager

import numpy as np
import pytest

from mammofed.client.answers import ANSWERS
from mammofed.common import wire
from mammofed.common.errors import UserError
from mammofed.common.messages import Ask, Request
from mammofed.common.predictors.network import Network
from mammofed.common.queries.evaluation import Count
from mammofed.common.queries.training import Train
from mammofed.common.queries.view import TEST, TRAIN
from mammofed.common.storage import cache_folder
from mammofed.server.federation import Federation
from mammofed.server.journal import Journal
from mammofed.server.pipeline import run_study
from support import skewed_table, table_sites

WIDTH = 300_000  # large enough for a site to drop its answer once the next request comes


class Crash(Exception):
    pass


class Link:
    """A transport with absences, which crashes once at the chosen exchange."""

    def __init__(self, gates, absent=lambda site, body: False, crash_at=None):
        self.gates, self.absent, self.crash_at = gates, absent, crash_at
        self.exchanges, self.asks = 0, []

    def __call__(self, request, sites):
        body = wire.decode(Request, request).body
        here = [site for site in sites if not self.absent(site, body)]
        replies = {site: self.gates[site].respond(request) for site in here}
        if isinstance(body, Ask):
            self.asks.append((body.number, len(body.roster), len(here)))
        self.exchanges += 1
        if self.exchanges == self.crash_at:
            raise Crash
        return replies


@pytest.fixture
def network_sites(tmp_path, monkeypatch):
    """Four sites whose every round of training moves each weight by one."""

    def train(query, rows):
        return np.full(2 + query.model.size, len(rows) / query.rows, np.float32)

    monkeypatch.setitem(ANSWERS, "train", train)
    (tmp_path / "weights").write_bytes(b"never loaded")
    backbone = {"name": "test_resnet", "weights": str(tmp_path / "weights")}

    @contextmanager
    def sites(**federation):
        options = {"model": "resnet18", "backbone": backbone, "federation": federation}
        with table_sites(*skewed_table(sites=4), **options) as found:
            yield found

    return sites


def training(fed, rounds=4):
    def step(network, round_):
        update = fed.sum(Train(view=TRAIN, model=network, round=round_, rows=rows))
        fed.trace.plot("Loss", update.loss)
        if fed.settings.federation.quorum is None:
            fed.sum(Count(view=TRAIN))
        return network.with_flat(network.flat() + update.change)

    fed.open()
    rows = fed.sum(Count(view=TRAIN)).rows_by_class.sum()
    weights = {"w": np.zeros(WIDTH, np.float32)}
    start = Network(architecture="test_resnet", classes=2, weights=weights)
    return fed.repeat(step, start, rounds).flat()


def resumed(job, study, link, folder):
    try:
        job(Federation(study, link, cache_folder(), Journal(folder, durable=False)))
    except Crash:
        fed = Federation(study, link, cache_folder(), Journal(folder, durable=False))
        return job(fed), fed
    raise AssertionError("the study ended before the crash")


@pytest.mark.parametrize("crash_at", [1, 2, 4, 7])
def test_a_resumed_study_equals_an_uninterrupted_one(tmp_path, crash_at):
    with table_sites(*skewed_table()) as (study, gates):
        whole = run_study(Federation(study, Link(gates), cache_folder()))
    with table_sites(*skewed_table()) as (study, gates):
        link = Link(gates, crash_at=crash_at)
        outcome, _ = resumed(run_study, study, link, tmp_path)
    assert wire.digest(outcome.model) == wire.digest(whole.model)
    assert (outcome.trace, outcome.rounds) == (whole.trace, whole.rounds)
    assert len(link.asks) <= whole.rounds + 1


@pytest.mark.parametrize("crash_at", range(3, 11))
def test_training_resumes_from_one_checkpoint(network_sites, tmp_path, crash_at):
    with network_sites() as (study, gates):
        whole = Federation(study, Link(gates), cache_folder())
        weights = training(whole)
    with network_sites() as (study, gates):
        found, fed = resumed(training, study, Link(gates, crash_at=crash_at), tmp_path / "journal")
    assert np.array_equal(found, weights) and np.allclose(found, 4, atol=1e-4)
    assert (fed.trace, fed.rounds) == (whole.trace, whole.rounds)
    assert len(list((tmp_path / "journal").glob("checkpoint-*"))) == 1


def test_a_method_that_changed_since_the_restart_is_stopped(tmp_path):
    with table_sites(*skewed_table()) as (study, gates):
        Federation(study, Link(gates), cache_folder(), Journal(tmp_path)).sum(Count(view=TRAIN))
        with pytest.raises(UserError, match="differently after the restart"):
            Federation(study, Link(gates), cache_folder(), Journal(tmp_path)).sum(Count(view=TEST))


def away(sites, start, end):
    """`sites` miss the exchanges numbered from `start` to before `end`."""
    return lambda link: lambda site, body: site in sites and start <= link.exchanges < end


def train_with(network_sites, absence, **federation):
    with network_sites(**federation) as (study, gates):
        link = Link(gates)
        link.absent = absence(link)
        fed = Federation(study, link, cache_folder())
        return training(fed), link.asks, fed.trace.notes


def test_without_a_quorum_a_missing_site_is_waited_for(network_sites):
    weights, asks, notes = train_with(network_sites, away({"site-1"}, 2, 6))
    assert np.allclose(weights, 4, atol=1e-4) and not notes
    assert {roster for _, roster, _ in asks} == {4}


def test_a_site_absent_at_the_roll_call_sits_rounds_out_and_returns(network_sites):
    weights, asks, notes = train_with(network_sites, away({"site-1"}, 4, 8), quorum=3)
    assert np.allclose(weights, 4, atol=1e-4) and not notes
    assert [roster for _, roster, _ in asks] == [4, 4, 3, 3, 4]


def test_a_round_that_a_site_left_is_never_asked_again(network_sites):
    weights, asks, notes = train_with(network_sites, away({"site-1"}, 5, 9), quorum=3)
    assert asks == [(0, 4, 4), (1, 4, 4), (2, 4, 3), (3, 3, 3), (4, 4, 4)]
    assert np.allclose(weights, 3, atol=1e-4) and "1 of 4 rounds were lost" in notes[0]


def test_below_the_quorum_training_pauses(network_sites):
    weights, asks, _ = train_with(network_sites, away({"site-1", "site-2"}, 4, 20), quorum=3)
    assert np.allclose(weights, 4, atol=1e-4)
    assert [roster for _, roster, _ in asks] == [4] * 5


def test_a_restart_keeps_the_roster_of_the_round_that_was_out(network_sites, tmp_path):
    with network_sites(quorum=3) as (study, gates):
        link = Link(gates, crash_at=4)
        link.absent = away({"site-1"}, 2, 4)(link)
        weights, _ = resumed(training, study, link, tmp_path / "journal")
    assert [ask[:2] for ask in link.asks] == [(0, 4), (1, 3), (1, 3), (2, 4), (3, 4), (4, 4)]
    assert np.allclose(weights, 4, atol=1e-4)
