"""`mammofed-site predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from mammofed.common import terminal

app = terminal.commands()


@app.command()
def predict(
    model: Annotated[Path, Argument(help="The model folder of a result.")],
    data: Annotated[Path, Argument(help="A folder of images, a table, or one image.")],
) -> None:
    """Score images with a model, as CSV on stdout."""
    from mammofed.client.intake.cache import Cache
    from mammofed.client.predict import write_scores
    from mammofed.common.storage import cache_folder

    write_scores(model, data, Cache(cache_folder()), sys.stdout)
