"""What `mammofed status` shows. A serving coordinator publishes the live part in a file."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from mammofed.common.enrolment import fingerprint
from mammofed.common.errors import UserError
from mammofed.common.schema import Frozen
from mammofed.common.service import is_running
from mammofed.server.coordinator import certificates
from mammofed.server.coordinator.directory import Directory, Proposal

LIVE_FILE = "status.json"


class Progress(Frozen):
    state: Literal["waiting", "running", "paused", "finished", "stopped"] = "waiting"
    approved: tuple[str, ...] = ()
    waiting_for: dict[str, str] = {}  # noqa: RUF012  (pydantic copies defaults)
    requests: int = 0
    round: int | None = None
    rounds: int | None = None
    problem: str | None = None


class Live(Frozen):
    format: int = 1
    online: tuple[str, ...] = ()
    studies: dict[str, Progress] = {}  # noqa: RUF012


def status(directory: Directory) -> dict[str, Any]:
    file, serving = directory.path / LIVE_FILE, is_running(directory.path)
    try:
        live = Live.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValueError):  # it is not written durably
        live = Live()
    sites: dict[str, dict[str, Any]] = {}
    for site in directory.registry.sites():
        online = serving and site.name in live.online and not site.revoked
        state = "revoked" if site.revoked else "online" if online else "offline"
        sites[site.name] = _site(site.name, state, fingerprint(site.mask_key))
    sites |= {name: _site(name, "invited", None) for name in directory.registry.invited()}
    return {
        "format": 1,
        "address": directory.address,
        "serving": serving,
        "certificate_expires": certificates.expiry(directory.server_pem.read_bytes()).isoformat(),
        "sites": [sites[name] for name in sorted(sites)],
        "studies": [
            {"id": study_id, **_study(proposal, live.studies.get(study_id, Progress()), serving)}
            for study_id, proposal in directory.proposals().items()
        ],
    }


def _site(name: str, state: str, key: str | None) -> dict[str, Any]:
    return {"name": name, "state": state, "online": state == "online", "fingerprint": key}


def _study(proposal: Proposal, progress: Progress, serving: bool) -> dict[str, Any]:
    found = {"model": None, "sites": [], **progress.model_dump(), "result": None}
    try:
        sites = list(proposal.study.roster)
    except UserError as error:
        return found | {"state": "stopped", "problem": str(error)}
    found |= {"model": proposal.study.settings.model, "sites": sites}
    if proposal.result.exists():
        late = dict.fromkeys(set(sites) - proposal.delivered, "it has yet to get the model")
        done = {"state": "finished", "approved": sites, "waiting_for": late, "problem": None}
        return found | done | {"result": str(proposal.result)}
    if reason := proposal.stopped:
        return found | {"state": "stopped", "problem": reason, "waiting_for": {}}
    if not serving:
        return found | {"state": "paused" if progress.requests else "waiting", "waiting_for": {}}
    return found


def in_words(found: dict[str, Any]) -> Iterator[str]:
    serving = "serving" if found["serving"] else "not serving: start `mammofed serve`"
    yield f"Coordinator {found['address']} is {serving}."
    expires = datetime.fromisoformat(found["certificate_expires"])
    if (expires - datetime.now(UTC)).days < 60:
        yield f"Its certificate ends on {expires:%Y-%m-%d}: run `mammofed renew`."
    yield ""
    yield "Sites:" if found["sites"] else "No site is invited yet."
    width = max((len(site["name"]) for site in found["sites"]), default=0)
    for site in found["sites"]:
        yield f"  {site['name']:{width}}  {site['state']:7}  {site['fingerprint'] or ''}".rstrip()
    for study in found["studies"]:
        yield ""
        yield f"Study {study['id']} ({study['model']}): {study['state']}"
        yield f"  approved by {', '.join(study['approved']) or 'no site yet'}"
        if study["requests"] and not study["result"]:
            training = f", round {study['round']} of {study['rounds']}" if study["round"] else ""
            yield f"  {study['requests']} requests answered{training}"
        yield from (f"  {site}: {why}" for site, why in sorted(study["waiting_for"].items()))
        yield from (f"  {line}" for line in (study["problem"], study["result"]) if line)
