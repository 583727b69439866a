"""One study at the coordinator, from waiting for approval to handing out the model."""

import json
import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from mammofed.common.errors import Code, UserError
from mammofed.common.messages import RESULT_FILES
from mammofed.common.storage import private_folder
from mammofed.common.study import Study
from mammofed.server.coordinator.directory import Proposal
from mammofed.server.coordinator.status import Progress
from mammofed.server.federation import Federation, Holdouts, SiteRefused, Transport
from mammofed.server.journal import Journal

log = logging.getLogger(__name__)
# Runs a job that has a transport to a study's sites.
Connect = Callable[[Study, Callable[[Transport], None]], None]

# Asking again cannot mend these. Any other refusal pauses the study until its site relents.
_FINAL = {Code.MALFORMED, Code.TOO_LARGE, Code.OUTSIDE_STUDY, Code.REPEATED, Code.DIVERGED}
# Studies take turns to compute, because torch's random generator belongs to the whole process.
_turn = threading.Lock()


@contextmanager
def _yielding() -> Iterator[None]:
    _turn.release()
    try:
        yield
    finally:
        _turn.acquire()


class Runner(threading.Thread):
    def __init__(self, proposal: Proposal, store: Path, connect: Connect) -> None:
        super().__init__(name=f"Study {proposal.work.name[:12]}", daemon=True)
        self._proposal, self._store, self._connect = proposal, store, connect
        self._fed: Federation | None = None
        self._approved: set[str] = set()
        self._paused_at: int | None = None  # the request that the study waited at last
        self._asked, self._said = False, ""
        self._problem: str | None = None

    def run(self) -> None:
        with _turn:
            while True:
                try:
                    return self._connect(self._proposal.study, self._job)
                except (OSError, sqlite3.OperationalError) as error:
                    self._report(f"The coordinator cannot use its disk ({error}): free some space.")
                    with _yielding():
                        time.sleep(2)
                except UserError as error:
                    with suppress(OSError):
                        self._proposal.stop(str(error))
                    return self._report(str(error))
                except Exception:
                    log.exception("%s met an error", self.name)
                    return self._report("The coordinator met an error: see its log and restart it.")

    def progress(self) -> Progress:
        fed = self._fed
        if fed is None:
            return Progress(state="paused" if self._problem else "waiting", problem=self._problem)
        holdouts, loop = fed.holdouts, fed.loop
        paused = self._problem or self._paused_at == fed.rounds
        if fed.rounds:
            self._approved = set(fed.sites)
        self._approved -= {site for site, code in holdouts.items() if code == Code.NOT_APPROVED}
        return Progress(
            state="waiting" if not fed.rounds else "paused" if paused else "running",
            approved=tuple(sorted(self._approved)),
            waiting_for=_reasons(holdouts) if self._asked else {},
            requests=fed.rounds,
            round=loop[0] if loop else None,
            rounds=loop[1] if loop else None,
            problem=self._problem,
        )

    def _job(self, link: Transport) -> None:
        proposal = self._proposal

        def transport(request: bytes, sites: Sequence[str]) -> dict[str, bytes]:
            if reason := proposal.stopped:
                raise UserError(reason)
            with _yielding():
                replies = link(request, sites)
            self._asked = True
            return replies

        self._problem = None
        if not proposal.result.exists():
            with closing(Journal(proposal.work / "journal")) as journal:
                self._fed = Federation(proposal.study, transport, self._store, journal, self._wait)
                self._finish(self._fed)
        shutil.rmtree(proposal.work / "journal", ignore_errors=True)
        courier = Federation(proposal.study, transport, self._store)
        for tries in count(1):
            if self._deliver(courier, proposal.result):
                return
            with _yielding():
                time.sleep(min(tries / 2, 120))

    def _finish(self, fed: Federation) -> None:
        from mammofed.server.pipeline import run_study
        from mammofed.server.results import Result, write_result

        outcome = run_study(fed)
        draft, result = self._proposal.work / "result", self._proposal.result
        shutil.rmtree(draft, ignore_errors=True)
        write_result(Result(outcome), draft)
        self._deliver(fed, draft)
        private_folder(result.parent)
        draft.rename(result)
        log.info("%s is finished: %s", self.name, result / "report.html")

    def _deliver(self, fed: Federation, result: Path) -> bool:
        """Whether every site now has the model. No site gets another's own figures."""
        if remaining := sorted(set(fed.sites) - self._proposal.delivered):
            *model_files, figures = RESULT_FILES
            files = {name: (result / "model" / name).read_bytes() for name in model_files}
            metrics = json.loads((result / "metrics.json").read_bytes())
            files[figures] = json.dumps(metrics["federated"]).encode()
            if took := fed.deliver(files, remaining):
                self._proposal.mark_delivered(took)
        return self._proposal.delivered >= set(fed.sites)

    def _wait(self, holdouts: Holdouts, tries: int) -> None:
        for site, code in holdouts.items():
            if code in _FINAL:
                raise SiteRefused(site, code)
        assert self._fed is not None
        self._paused_at = self._fed.rounds
        self._approved = self._approved | (set(self._fed.sites) - set(self._fed.holdouts))
        reasons = "; ".join(f"{site} ({why})" for site, why in _reasons(holdouts).items())
        self._say(f"Waiting for {reasons}.")
        # A site that fails may spend a whole round's work on each try.
        failing = Code.FAILED in holdouts.values()
        with _yielding():
            time.sleep(min(tries, 60) if failing else min(tries / 10, 2))

    def _report(self, problem: str) -> None:
        self._problem = problem
        self._say(problem)

    def _say(self, text: str) -> None:
        if text != self._said:
            log.info("%s: %s", self.name, text)
        self._said = text


def _reasons(holdouts: Holdouts) -> dict[str, str]:
    return {site: code.value if code else "it is offline" for site, code in holdouts.items()}
