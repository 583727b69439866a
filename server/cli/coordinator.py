"""The coordinator's commands."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mammofed.common import terminal
from mammofed.common.errors import UserError

if TYPE_CHECKING:
    from mammofed.server.coordinator.directory import Directory

app = terminal.commands()
Folder = Annotated[Path, Argument(metavar="DIR", help="The coordinator's folder.")]
Site = Annotated[str, Argument(help="The hospital's name, such as st-marys.")]
Certificate = Annotated[Path | None, Option(help="Your own certificate and its chain, as PEM.")]
Key = Annotated[Path | None, Option(help="That certificate's private key, as PEM.")]


@app.command()
def init(
    folder: Folder,
    address: Annotated[str, Option(help="HOST:PORT, as the hospitals will reach it.")],
    certificate: Certificate = None,
    key: Key = None,
    authority: Annotated[Path | None, Option(help="The root that issued it, as PEM.")] = None,
) -> None:
    """Make a coordinator's folder, with its certificates."""
    from mammofed.server.coordinator.directory import initialise

    own = _own(certificate, key)
    if (own is None) != (authority is None):
        raise UserError("Give --certificate, --key and --authority together, or none of them.")
    initialise(folder, address, (own, authority.read_bytes()) if own and authority else None)
    terminal.say(f"Made {folder}. Next: `mammofed serve {folder}`, and invite each hospital.")


@app.command()
def renew(folder: Folder, certificate: Certificate = None, key: Key = None) -> None:
    """Replace the coordinator's certificate. The hospitals need do nothing."""
    _open(folder).renew(_own(certificate, key))
    terminal.say("Renewed. Restart `mammofed serve`; studies go on where they were.")


@app.command()
def invite(
    folder: Folder,
    site: Site,
    out: Annotated[Path, Option(help="The invitation file to write.")],
    days: Annotated[float, Option(min=0, max=365, help="Days until it expires.")] = 7,
) -> None:
    """Write an invitation that one hospital can use once."""
    import tomli_w

    from mammofed.common.enrolment import Invitation
    from mammofed.common.schema import read_toml
    from mammofed.common.storage import write_atomically

    directory = _open(folder)
    if out.exists() and out.stat().st_size and read_toml(out).get("site") != site:
        raise UserError(f"{out} exists, and is no invitation for {site}: choose another --out.")
    expires = (datetime.now(UTC) + timedelta(days=days)).replace(microsecond=0)
    invitation = Invitation(
        token=directory.registry.invite(site, expires),
        site=site,
        address=directory.address,
        expires=expires,
        authority=directory.authority,
    )
    write_atomically(out, tomli_w.dumps(invitation.model_dump(), multiline_strings=True).encode())
    terminal.say(
        f"Send {out} to {site} privately. It works once, until {expires:%Y-%m-%d %H:%M} UTC."
    )


@app.command()
def revoke(folder: Folder, site: Site) -> None:
    """Shut a hospital out at once, or take back its invitation."""
    _open(folder).registry.revoke(site)
    terminal.say(f"Revoked {site}. Unfinished studies that list it cannot finish: cancel them.")


@app.command()
def serve(
    folder: Folder,
    listen: Annotated[
        str | None, Option(help="HOST:PORT to bind, behind a forwarded port.")
    ] = None,
) -> None:
    """Run approved studies, and resume unfinished ones. Runs until stopped."""
    from mammofed.server.coordinator.serving import serve

    serve(_open(folder), listen)


@app.command()
def propose(
    folder: Folder,
    study: Annotated[Path, Argument(help="A study.toml. An empty one means the defaults.")],
) -> None:
    """Offer a study to the hospitals, and print its id."""
    from mammofed.common.settings import load_settings

    proposed = _open(folder).propose(load_settings(study))
    terminal.say(f"Proposed to {', '.join(proposed.roster)}. It starts when all have approved.")
    if len(proposed.roster) < 3:
        terminal.say("A hospital's default policy refuses a study of fewer than three sites.")
    print(proposed.id)


@app.command()
def cancel(
    folder: Folder, study: Annotated[str, Argument(metavar="ID", help="Its id, or the start.")]
) -> None:
    """Stop a study for good."""
    proposal = _open(folder).find(study)
    if proposal.result.exists():
        raise UserError(f"That study has finished: its result is in {proposal.result}.")
    proposal.stop("The coordinator cancelled it.")
    terminal.say("Cancelled.")


@app.command()
def status(
    folder: Folder, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
) -> None:
    """Show who is online, who has approved, and how far each study is."""
    from mammofed.server.coordinator.status import in_words, status

    found = status(_open(folder))
    for line in [json.dumps(found)] if as_json else in_words(found):
        print(terminal.printable(line))


def _open(folder: Path) -> "Directory":
    from mammofed.server.coordinator.directory import Directory

    return Directory(folder)


def _own(certificate: Path | None, key: Path | None) -> bytes | None:
    if certificate and key:
        return key.read_bytes() + b"\n" + certificate.read_bytes()
    if certificate or key:
        raise UserError("Give --certificate and --key together.")
    return None
