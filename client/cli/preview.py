"""`mammofed-site preview`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammofed.common import terminal

app = terminal.commands()


@app.command()
def preview(
    image: Annotated[Path, Argument(help="One mammogram or ready-cut region.")],
    out: Annotated[Path, Option(metavar="FILE", help="The PNG file to write.")],
    study: Annotated[
        Path | None, Option(metavar="FILE", help="Show the steps of this study.toml.")
    ] = None,
    enhance: Annotated[
        list[str] | None, Option(metavar="NAME", help="A filter. Repeat it for a chain.")
    ] = None,
    segment: Annotated[str | None, Option(metavar="NAME", help="A segmentation.")] = None,
    box: Annotated[
        tuple[int, int, int, int] | None,
        Option(metavar="X Y WIDTH HEIGHT", help="Show the region around this lesion."),
    ] = None,
) -> None:
    """Draw each enhancement and segmentation step on one image, or with none chosen, all there are.

    Nothing leaves the site.
    """
    from mammofed.client.features.preview import every_method, load_picture, steps, write_sheet
    from mammofed.common.settings import load_settings

    settings = load_settings(study, features={"enhance": enhance or None, "segment": segment})
    picture = load_picture(image, box, settings.images)
    show = steps if study or enhance or segment else every_method
    write_sheet(show(picture, settings.features), out)
    terminal.say(f"Preview: {out}")
