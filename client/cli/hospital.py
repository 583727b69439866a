"""A hospital's commands for joining a federation and deciding on its studies."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from mammofed.common import terminal
from mammofed.common.errors import UserError

if TYPE_CHECKING:
    from mammofed.client.site.home import Home

app = terminal.commands()
Folder = Annotated[Path, Argument(metavar="HOME", help="The site's own folder.")]
StudyId = Annotated[str, Argument(metavar="ID", help="The study's id, or its start.")]


@app.command()
def join(
    folder: Folder,
    invite: Annotated[Path, Option(help="The invitation from the coordinator.")],
    data: Annotated[Path, Option(help="A folder of images, or a table.")],
    again: Annotated[bool, Option("--again", help="Take new keys; keep the records.")] = False,
) -> None:
    """Make this site's keys and policy, and enrol with the coordinator."""
    from mammofed.client.site.joining import join
    from mammofed.common.enrolment import fingerprint

    home = join(folder, invite, data, again)
    name, key = home.identity.name, fingerprint(home.keys.public)
    terminal.say(f"Joined as {name}, with the key fingerprint {key}.")
    terminal.say(f"Next: read {folder / 'policy.toml'}, then `mammofed-site run {folder}`.")


@app.command()
def run(folder: Folder) -> None:
    """Answer the approved studies, over outbound connections only. Runs until stopped."""
    from mammofed.client.site.running import run

    run(_open(folder))


@app.command()
def studies(
    folder: Folder,
    study: Annotated[str | None, Argument(metavar="[ID]", help="Show this one in full.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the studies, with the terms of those that await a decision."""
    from mammofed.client.site.deciding import admit, fetch_offers, find
    from mammofed.client.site.studies import SiteStudies
    from mammofed.client.site.terms import terms

    home = _open(folder)
    held = SiteStudies(home)
    if not study:
        fetch_offers(home)
    ids = [find(home, study)] if study else held.ids()
    if as_json:
        rows = (
            {"id": i, "model": held.study(i).settings.model, "state": held.state(i)} for i in ids
        )
        return _show([json.dumps(list(rows))])
    if not ids:
        terminal.say("No study has been offered yet.")
    for study_id in ids:
        offered, state = held.study(study_id), held.state(study_id)
        _show([f"Study {study_id} ({offered.settings.model}): {state}"])
        if state == "finished":
            _show([f"  {held.result(study_id)}"])
        if study or state == "pending":
            _show(terms(offered, home.identity.name, home.policy))
            try:
                admit(home, offered)
            except UserError as conflict:
                _show([str(conflict)])
            print()


@app.command()
def approve(
    folder: Folder,
    study: StudyId,
    yes: Annotated[bool, Option("--yes", help="Do not ask, even at a terminal.")] = False,
) -> None:
    """Show a study's terms, take a snapshot of the cohort, and let the study run on it."""
    from mammofed.client.site.deciding import admit, approve, find
    from mammofed.client.site.studies import SiteStudies
    from mammofed.client.site.terms import terms

    home = _open(folder)
    offered = SiteStudies(home).study(find(home, study))
    _show([f"Study {offered.id}", *terms(offered, home.identity.name, home.policy)])
    admit(home, offered)
    if not yes and sys.stdin.isatty() and sys.stdout.isatty():
        confirm("Approve this study?", abort=True)
    approve(home, offered)


@app.command()
def withdraw(folder: Folder, study: StudyId) -> None:
    """Stop answering a study. What has already left cannot be called back."""
    from mammofed.client.site.deciding import find
    from mammofed.client.site.studies import SiteStudies

    home = _open(folder)
    SiteStudies(home).withdraw(study_id := find(home, study))
    terminal.say(f"Withdrawn from {study_id[:12]}. Approving it again would let it go on.")


@app.command()
def audit(
    folder: Folder,
    verify: Annotated[bool, Option("--verify", help="Only check the chain of hashes.")] = False,
) -> None:
    """List every release, refusal and decision, from a log that shows any edit."""
    import hashlib

    memory = _open(folder).memory
    entries = memory.entries()
    if verify:
        last = hashlib.sha256(memory.head.line).hexdigest()
        return _show(
            [f"The audit log is intact: {len(entries)} entries, the last hashing to {last}."]
        )
    for entry in entries:
        when, event = entry.pop("time"), entry.pop("event")
        details = {key: value for key, value in entry.items() if key not in ("format", "previous")}
        _show([f"{when}  {event:9}  {json.dumps(details)}"])


def _open(folder: Path) -> "Home":
    from mammofed.client.site.home import Home

    return Home(folder)


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(terminal.printable(line), flush=True)
