"""`mammofed-site budget`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammofed.common import terminal

app = terminal.commands()


@app.command()
def budget(
    home: Annotated[Path, Argument(help="The folder that `join` made.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the privacy budget that is spent and left."""
    from mammofed.client.budget import statement, statement_text

    found = statement(home)
    print(json.dumps(found, indent=2) if as_json else statement_text(found))
