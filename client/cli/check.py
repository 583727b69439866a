"""`mammofed-site check`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammofed.common import terminal

app = terminal.commands()


@app.command()
def check(
    data: Annotated[Path, Argument(help="A folder of images, or a table.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    previews: Annotated[Path | None, Option(help="Write each image as models get it.")] = None,
) -> None:
    """Count what is usable, and list what is set aside. Nothing leaves the site."""
    from PIL import Image

    from mammofed.client.intake.cache import Cache
    from mammofed.client.intake.cohort import load_cohort
    from mammofed.common.settings.images import Images
    from mammofed.common.storage import cache_folder, private_folder

    cache = Cache(cache_folder())
    cohort = load_cohort(data, Images(), cache)
    records = [sample.record for sample in cohort.samples]
    for sample in cohort.samples if previews else []:
        file = Path(previews or "") / Path(sample.record.path).with_suffix(".png")
        private_folder(file.parent)
        Image.fromarray(cache.picture(sample.key).pixels).save(file)
    summary = {
        "patients": len({record.patient for record in records} - {None}),
        "images": len(records),
        "labels": Counter(record.label for record in records if record.label),
        "skipped": [asdict(skipped) for skipped in cohort.skipped],
    }
    print(json.dumps(summary, indent=None if as_json else 2))
