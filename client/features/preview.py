"""A sheet of captioned panels that shows what enhancement and segmentation do to one image."""

import io
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from mammofed.client.features.scene import Scene
from mammofed.client.imaging.arrays import Grey, Mask
from mammofed.client.imaging.picture import Picture
from mammofed.client.intake import index
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.pictures import Order
from mammofed.client.intake.records import Box
from mammofed.common.errors import UserError
from mammofed.common.settings.features import ENHANCEMENTS, SEGMENTATIONS, Features
from mammofed.common.settings.images import Images
from mammofed.common.storage import cache_folder, write_atomically

_COLUMNS, _WIDTH, _CAPTION, _GAP = 6, 288, 26, 4
_YELLOW = (255, 220, 0)
_MAKER = "mammofed-site preview"


class Panel(NamedTuple):
    caption: str
    image: Grey
    mask: Mask | None = None


def load_picture(file: Path, box: tuple[int, int, int, int] | None, recipe: Images) -> Picture:
    if not file.is_file():
        raise UserError(f"There is no file {file}: name one image.")
    if box and min(box[2:]) <= 0:
        raise UserError("The box has no area: give its left, top, width and height in pixels.")
    cache = Cache(cache_folder())
    source = index.sources([file], cache)[file]
    if isinstance(source, str):
        raise UserError(f"{file} cannot be shown. {source}")
    header = source.header
    order = Order(
        (header.height, header.width),
        Box(*box) if box else None,
        normal=False,
        oblique=recipe.pectoral == "remove" and header.view == "MLO",
    )
    recipe = recipe.model_copy(update={"unit": "lesion" if box else "image"})
    [stored] = index.pictures([index.Job(source, (), order)], recipe, cache)
    if isinstance(stored, str):
        raise UserError(f"{file} cannot be shown. {stored}")
    return cache.picture(stored.key)


def steps(picture: Picture, settings: Features) -> list[Panel]:
    """The study's chain in order, ending with the outline that margin and shape are taken from."""
    scene = Scene(picture, settings)
    names = ["prepared", *(f"+ {_label(name)}" for name in settings.enhance)]
    panels = [Panel(name, image) for name, image in zip(names, scene.stages, strict=True)]
    return [*panels, *_segmentation(scene), _masked("outline for margin", scene, scene.outline)]


def every_method(picture: Picture, settings: Features) -> list[Panel]:
    """Each filter and each segmentation, applied to the prepared picture on its own."""
    panels = [Panel("prepared", Scene(picture, settings).stages[0])]
    for name in ENHANCEMENTS:
        panels.append(Panel(_label(name), Scene(picture, Features(enhance=(name,))).image))
    for name in SEGMENTATIONS:
        panels += _segmentation(Scene(picture, Features(segment=name)))
    return panels


def write_sheet(panels: list[Panel], file: Path) -> None:
    if file.suffix.lower() != ".png":
        raise UserError(f"The preview is a PNG picture: end --out in .png, not {file.name}.")
    if file.exists() and not _is_preview(file):
        raise UserError(f"{file} exists and is no earlier preview: choose another name.")
    rows, columns = panels[0].image.shape
    size = _WIDTH, max(1, round(_WIDTH * rows / columns))
    across, down = size[0] + _GAP, size[1] + _CAPTION
    extent = min(len(panels), _COLUMNS) * across, -(-len(panels) // _COLUMNS) * down
    sheet = Image.new("RGB", extent, (40, 40, 40))
    for place, panel in enumerate(panels):
        x, y = place % _COLUMNS * across, place // _COLUMNS * down
        ImageDraw.Draw(sheet).text((x + 4, y + 4), panel.caption, "white", font_size=16)
        sheet.paste(_drawn(panel, size), (x, y + _CAPTION))
    about, encoded = PngImagePlugin.PngInfo(), io.BytesIO()
    about.add_text("Software", _MAKER)
    sheet.save(encoded, "PNG", pnginfo=about, compress_level=1)
    write_atomically(file, encoded.getvalue())


def _label(name: str) -> str:
    return f"{name} (approximation)" if name == "trex" else name


def _segmentation(scene: Scene) -> list[Panel]:
    method = scene.settings.segment
    return [_masked(f"{method}: {name}", scene, mask) for name, mask in scene.steps.items()]


def _masked(caption: str, scene: Scene, mask: Mask | None) -> Panel:
    found = mask is not None and mask.any()
    return Panel(caption if found else f"{caption} (none)", scene.image, mask)


def _drawn(panel: Panel, size: tuple[int, int]) -> Image.Image:
    grey = Image.fromarray(np.rint(panel.image * 255).astype(np.uint8)).resize(size)
    colour = np.array(grey.convert("RGB"))
    if panel.mask is not None:
        mask = (cv2.resize(panel.mask.astype(np.float32), size) > 0.5).view(np.uint8)
        edges, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(colour, edges, -1, _YELLOW)
    return Image.fromarray(colour)


def _is_preview(file: Path) -> bool:
    with suppress(OSError), Image.open(file, formats=["PNG"]) as image:
        return image.info.get("Software") == _MAKER
    return False
