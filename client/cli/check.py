"""`mammofed-site check`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammofed.common import terminal

app = terminal.commands()


@app.command()
def check(
    data: Annotated[Path, Argument(help="A folder of images, or a table.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    previews: Annotated[
        Path | None, Option(metavar="DIR", help="Write each image as models get it.")
    ] = None,
    sheets: Annotated[
        Path | None, Option(metavar="DIR", help="Write contact sheets, with boxes and masks.")
    ] = None,
    study: Annotated[
        Path | None, Option(metavar="FILE", help="Prepare and split as this study.toml would.")
    ] = None,
) -> None:
    """Count what is usable, and list what is set aside. Nothing leaves the site."""
    from mammofed.client.check import check_output_folder, checked_cohort, described, summary
    from mammofed.client.intake.cache import Cache
    from mammofed.client.intake.previews import write_previews, write_sheets
    from mammofed.common.settings import load_settings
    from mammofed.common.storage import cache_folder

    settings, cache = load_settings(study), Cache(cache_folder())
    cohort = checked_cohort(data, settings, cache)
    for folder in filter(None, [previews, sheets]):
        check_output_folder(folder, data, cohort)
    if previews:
        write_previews(cohort, cache, previews)
    if sheets:
        terminal.say(f"Contact sheets in {sheets}: {len(write_sheets(cohort, cache, sheets))}.")
    if as_json:
        print(json.dumps(summary(cohort)))
    else:
        print("\n".join(map(terminal.printable, described(cohort, settings.images.unit))))
