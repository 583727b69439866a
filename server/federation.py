"""How a method asks the sites."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mammofed.common import wire
from mammofed.common.backbones import backbone_path
from mammofed.common.errors import Code, UserError
from mammofed.common.messages import Ask, Close, Open, Reply, Request
from mammofed.common.queries.base import Query
from mammofed.common.schema import Frozen
from mammofed.common.study import Study
from mammofed.common.terminal import track
from mammofed.server.trace import Trace

T = TypeVar("T")
S = TypeVar("S", bound=Frozen)
# Sends one request to some sites, and gives back the replies by site.
Transport = Callable[[bytes, Sequence[str]], dict[str, bytes]]


class SiteRefused(UserError):
    def __init__(self, site: str, code: Code) -> None:
        super().__init__(f"Site {site!r} refused: {code.value}.")
        self.site, self.code = site, code


class Federation:
    def __init__(self, study: Study, transport: Transport, store: Path) -> None:
        """`store` is the folder that `fetch_backbone` filled."""
        self.study, self.settings, self.sites = study, study.settings, tuple(study.roster)
        self.backbone = backbone_path(store, study.backbone) if study.backbone else None
        self.trace = Trace()
        self.rounds = 0
        self._transport = transport

    def open(self) -> None:
        """Make sure that every site has approved the study and holds its pretrained weights."""
        for site in self.sites:
            try:
                self._exchange(Open(study=self.study), [site])
            except SiteRefused as refusal:
                if refusal.code != Code.NEEDS_BACKBONE or self.backbone is None:
                    raise
                weights = np.fromfile(self.backbone, np.uint8)
                self._exchange(Open(study=self.study, backbone=weights), [site])

    def sum(self, query: Query[T]) -> T:
        """The total over all sites. Masks keep each site's part from the coordinator."""
        return self.sum_all([query])[0]

    def sum_all(self, queries: Sequence[Query[T]]) -> list[T]:
        """As `sum`, for many queries in one round."""
        answers = self._ask(queries, masked=self.settings.federation.masking)
        by_query = zip(queries, *answers.values(), strict=True)
        return [self._read(query, parts) for query, *parts in by_query]

    def each(self, query: Query[T]) -> dict[str, T]:
        """Each site's own answer, in the clear. Sites allow this for their metrics alone."""
        answers = self._ask([query], masked=False)
        return {site: self._read(query, parts) for site, parts in answers.items()}

    def repeat(self, step: Callable[[S, int], S], state: S, times: int) -> S:
        """Run `state = step(state, round)`. The state is all that one round hands the next."""
        for round_ in track(range(times), "Training", times):
            state = step(state, round_)
        return state

    def _ask(
        self, queries: Sequence[Query[Any]], masked: bool
    ) -> dict[str, tuple[NDArray[Any], ...]]:
        roster = self.sites if masked else ()
        ask = Ask(study=self.study.id, number=self.rounds, roster=roster, queries=tuple(queries))
        self.rounds += 1
        replies = self._exchange(ask, self.sites)
        for site, reply in replies.items():
            if [answer.dtype for answer in reply.answers] != [q.ring.dtype for q in queries]:
                raise UserError(f"Site {site!r} sent a malformed answer: check its version.")
            for query, answer in zip(queries, reply.answers, strict=True):
                self.trace.received(site, query.kind, answer.nbytes, len(roster) > 1)
        return {site: reply.answers for site, reply in replies.items()}

    def _read(self, query: Query[T], parts: Sequence[NDArray[Any]]) -> T:
        try:
            if len({part.shape for part in parts}) > 1:
                raise ValueError("they differ in length")
            return query.read(query.ring.total(parts), self.settings.classes)
        except ValueError as error:
            raise UserError(f"The answers to a {query.kind} query are unusable: {error}.") from None

    def _exchange(self, body: Open | Ask | Close, sites: Sequence[str]) -> dict[str, Reply]:
        received = self._transport(wire.encode(Request(body=body)), sites)
        replies = {}
        for site in sites:
            try:
                replies[site] = reply = wire.decode(Reply, received.pop(site))
                if reply.refusal:
                    raise SiteRefused(site, Code[reply.refusal])
            except (KeyError, ValueError):
                raise UserError(f"Site {site!r} sent no readable answer: see its log.") from None
        return replies
