"""`mammofed models` and `mammofed study new`."""

import json
from typing import Annotated, Any

from typer import Option

from mammofed.common import terminal
from mammofed.common.catalog import METHODS

app = terminal.commands()
study = terminal.commands("Work with study files.")
app.add_typer(study, name="study")


@app.command()
def models(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """List the models, and what each makes a site release."""
    listed: list[dict[str, Any]] = [
        {
            "name": name,
            "family": method.family,
            "fidelity": method.fidelity,
            "releases": method.releases,
            "private": method.private_fit is not None,
            "summary": method.summary,
        }
        for name, method in METHODS.items()
    ]
    if as_json:
        print(json.dumps(listed, indent=2))
        return
    rows = [[name.upper() for name in listed[0]]]
    for row in listed:
        words = {
            "releases": ", ".join(row["releases"]),
            "private": "yes" if row["private"] else "no",
        }
        rows.append(list((row | words).values()))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())


@study.command()
def new() -> None:
    """Print a commented study.toml."""
    from mammofed.common.schema import template
    from mammofed.common.settings import Settings

    print("# A mammofed study. Every key is optional: remove the # before one to set it.\n")
    print(template(Settings).rstrip())
