"""How a method asks the sites, and what happens while some of them are away."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mammofed.common import wire
from mammofed.common.backbones import backbone_path
from mammofed.common.errors import Code, UserError
from mammofed.common.messages import Ask, Close, Open, Reply, Request
from mammofed.common.queries.base import Query
from mammofed.common.queries.training import Train
from mammofed.common.schema import Frozen
from mammofed.common.study import Study
from mammofed.common.terminal import track
from mammofed.server.journal import Entry, Journal, Position
from mammofed.server.trace import Trace

T = TypeVar("T")
S = TypeVar("S", bound=Frozen)
# Sends one request to some sites, and gives back the replies by site. An absent site has none.
Transport = Callable[[bytes, Sequence[str]], dict[str, bytes]]
# The sites that hold a study up, each with its refusal, or None if it is absent.
Holdouts = Mapping[str, Code | None]
# Called with the number of tries so far. It returns when the holdouts should be asked again.
Wait = Callable[[Holdouts, int], None]
_Answers = dict[str, tuple[NDArray[Any], ...]]


class SiteRefused(UserError):
    def __init__(self, site: str, code: Code) -> None:
        super().__init__(f"Site {site!r} refused: {code.value}.")
        self.site, self.code = site, code


class _RoundLost(Exception):
    """A site left after the round's masks were fixed."""


def impatient(holdouts: Holdouts, tries: int) -> None:
    """How a simulation waits: a refusal is final, and an absent site is asked again at once."""
    for site, code in holdouts.items():
        if code:
            raise SiteRefused(site, code)
    if tries >= 1000:
        raise UserError(f"Site {next(iter(holdouts))!r} never answers: see its log.")


class Federation:
    def __init__(
        self,
        study: Study,
        transport: Transport,
        store: Path,
        journal: Journal | None = None,
        wait: Wait = impatient,
    ) -> None:
        """`store` is the folder that `fetch_backbone` filled.

        With the `journal` of an earlier run, a method reruns from the top and no site is asked
        what it has answered before.
        """
        self.study, self.settings, self.sites = study, study.settings, tuple(study.roster)
        self.backbone = backbone_path(store, study.backbone) if study.backbone else None
        self.trace = Trace()
        self.rounds = 0
        self.loop: tuple[int, int] | None = None  # within `repeat`: the round, and of how many
        self.holdouts: dict[str, Code | None] = dict.fromkeys(self.sites)  # as last heard
        self._transport, self._journal, self._wait = transport, journal, wait

    def open(self) -> None:
        """Wait until every site has approved the study and holds its pretrained weights."""
        if self._journal and self._journal.begun:
            return
        tries = 0
        while absent := set(self.sites) - set(self._roll_call()):
            self._wait(self._among(absent), tries := tries + 1)

    def deliver(self, files: Mapping[str, bytes], sites: Sequence[str]) -> list[str]:
        """Offer the finished study's `files` to `sites` once, and name those that took them."""
        arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
        return list(self._exchange(Close(study=self.study.id, files=arrays), sites))

    def sum(self, query: Query[T]) -> T:
        """The total over all sites. Masks keep each site's part from the coordinator."""
        return self.sum_all([query])[0]

    def sum_all(self, queries: Sequence[Query[T]]) -> list[T]:
        """As `sum`, for many queries in one round."""
        (totals,) = self._ask(queries, summed=True).totals
        return [self._read(query, total) for query, total in zip(queries, totals, strict=True)]

    def each(self, query: Query[T]) -> dict[str, T]:
        """Each site's own answer, in the clear. Sites allow this for their metrics alone."""
        entry = self._ask([query], summed=False)
        by_site = zip(entry.sites, entry.totals, strict=True)
        return {site: self._read(query, answer) for site, (answer,) in by_site}

    def repeat(self, step: Callable[[S, int], S], state: S, times: int) -> S:
        """Run `state = step(state, round)`. The state is all that one round hands the next.

        Each round is checkpointed. Under a quorum, a round that a site left halfway is skipped.
        """
        assert self.loop is None, "one `repeat` cannot run within another"
        first, at = self.rounds, Position(requests=self.rounds)
        if self._journal and (found := self._journal.restore(first, type(state), self.trace)):
            at, state = found
        self.rounds, lost = at.requests, at.lost
        try:
            for round_ in track(range(at.done, times), "Training", times - at.done):
                self.loop = (round_ + 1, times)
                try:
                    state = step(state, round_)
                except _RoundLost:
                    lost += 1
                if self._journal:
                    at = Position(done=round_ + 1, lost=lost, requests=self.rounds)
                    self._journal.save(first, at, state, self.trace)
        finally:
            self.loop = None
        if lost and lost == times:
            raise UserError("A site left in the middle of every round: run the study again.")
        if lost:
            self.trace.notes.append(f"{lost} of {times} rounds were lost when a site left midway.")
        return state

    def _ask(self, queries: Sequence[Query[Any]], summed: bool) -> Entry:
        number, journal = self.rounds, self._journal
        digest = wire.digest(*queries) if journal else ""
        masked = summed and self.settings.federation.masking
        entry = journal.recall(number, digest) if journal else None
        if entry is None or entry.sizes is None:
            if journal:
                journal.flush()
            # A request that was out before a restart may have been totalled, so it must finish.
            losable = entry is None and self._quorum_applies(queries)
            sites = entry.sites if entry else self._quorate() if losable else self.sites
            if journal and losable:
                journal.record(number, Entry(digest=digest, sites=sites))
            roster = sites if masked else ()
            ask = Ask(study=self.study.id, number=number, roster=roster, queries=tuple(queries))
            answers = self._gather(ask, sites, losable)
            entry = _totalled(digest, queries, answers, summed, whole=len(answers) == len(sites))
            if journal:
                journal.record(number, entry, defer=self.loop is not None)
        self.rounds += 1
        for site in entry.sites:
            for query, size in zip(queries, entry.sizes or (), strict=True):
                self.trace.received(site, query.kind, size, masked and len(self.sites) > 1)
        if not entry.totals:
            raise _RoundLost
        return entry

    def _gather(self, ask: Ask, sites: Sequence[str], losable: bool) -> _Answers:
        """The answers of all `sites`, or of fewer if the round is given up.

        A round that is given up is never asked again and never totalled. So no model has totals
        over two rosters, whose difference would be close to the missing site's update.
        """
        replies, tries = self._exchange(ask, sites), 0
        while missing := [site for site in sites if site not in replies]:
            holdouts = self._among(missing)
            if losable and all(code in (None, Code.NOT_APPROVED) for code in holdouts.values()):
                present = self._roll_call()
                if len(present) >= self._quorum and not set(missing) <= set(present):
                    break
            self._wait(holdouts, tries := tries + 1)
            replies |= self._exchange(ask, missing)
        return {site: replies[site].answers for site in sites if site in replies}

    @property
    def _quorum(self) -> int:
        return self.settings.federation.quorum or len(self.sites)

    def _quorum_applies(self, queries: Sequence[Query[Any]]) -> bool:
        training = self.loop is not None and all(isinstance(query, Train) for query in queries)
        return training and self._quorum < len(self.sites)

    def _quorate(self) -> tuple[str, ...]:
        tries = 0
        while len(present := self._roll_call()) < self._quorum:
            self._wait(self._among(set(self.sites) - set(present)), tries := tries + 1)
        return present

    def _roll_call(self) -> tuple[str, ...]:
        """The sites that are ready now."""
        ready = self._exchange(Open(study=self.study), self.sites)
        lacking = [site for site, code in self.holdouts.items() if code == Code.NEEDS_BACKBONE]
        if lacking and self.backbone:
            weights = np.fromfile(self.backbone, np.uint8)
            ready |= self._exchange(Open(study=self.study, backbone=weights), lacking)
        return tuple(site for site in self.sites if site in ready)

    def _among(self, sites: Sequence[str] | set[str]) -> Holdouts:
        return {site: self.holdouts[site] for site in self.sites if site in sites}

    def _read(self, query: Query[T], total: NDArray[Any]) -> T:
        try:
            deferred = self._journal and self.loop  # then the journal still needs `total`
            return query.read(total.copy() if deferred else total, self.settings.classes)
        except ValueError as error:
            raise UserError(f"The answers to a {query.kind} query are unusable: {error}.") from None

    def _exchange(self, body: Open | Ask | Close, sites: Sequence[str]) -> dict[str, Reply]:
        """The replies of the sites that complied. The others become holdouts."""
        received = self._transport(wire.encode(Request(body=body)), sites)
        replies, holdouts = {}, {s: c for s, c in self.holdouts.items() if s not in sites}
        for site in sites:
            try:
                reply = wire.decode(Reply, received.pop(site)) if site in received else None
                if reply is None or reply.refusal:
                    holdouts[site] = Code[reply.refusal] if reply and reply.refusal else None
                else:
                    replies[site] = reply
            except (KeyError, ValueError):
                raise UserError(f"Site {site!r} sent no readable answer: see its log.") from None
        self.holdouts = holdouts
        return replies


def _totalled(
    digest: str, queries: Sequence[Query[Any]], answers: _Answers, summed: bool, whole: bool
) -> Entry:
    parts = list(answers.values())
    for site, own in answers.items():
        dtypes, shapes = [a.dtype for a in own], [a.shape for a in own]
        if dtypes != [q.ring.dtype for q in queries] or shapes != [a.shape for a in parts[0]]:
            raise UserError(
                f"Site {site!r} sent an answer of another type or length than the rest:"
                " check that all sites run the same version."
            )
    groups = [] if not whole else [parts] if summed else [[own] for own in parts]
    totals = tuple(
        tuple(query.ring.total(own[place] for own in group) for place, query in enumerate(queries))
        for group in groups
    )
    sizes = tuple(answer.nbytes for answer in parts[0]) if parts else ()
    return Entry(digest=digest, sites=tuple(answers), sizes=sizes, totals=totals)
