"""`mammofed sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammofed.common import terminal
from mammofed.common.errors import UserError

app = terminal.commands()


@app.command()
def sweep(
    file: Annotated[Path, Argument(help="A TOML file with the data and the grid.")],
    out: Annotated[Path, Option(help="The sweep's folder. Name it again to resume.")],
    root: Annotated[
        Path | None, Option(help="Where the file's data paths start. Default: its own folder.")
    ] = None,
) -> None:
    """Simulate a grid of models, epsilons, sites, partitions and seeds."""
    from mammofed.server.simulation.sweep.run import run_sweep
    from mammofed.server.simulation.sweep.summary import markdown, summarise

    rows = run_sweep(file, out, root)
    print(markdown(summarise(rows)))
    terminal.say(f"Results: {out / 'results.csv'}. Report: {out / 'report.html'}")
    if failed := [row for row in rows if row.status == "failed"]:
        raise UserError(f"{len(failed)} of the runs failed, the first with: {failed[0].note}")
