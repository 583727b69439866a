"""The [images] section: how a file becomes a model's input."""

from typing import Annotated, Literal

from pydantic import Field

from mammofed.common.schema import Frozen

Side = Annotated[int, Field(ge=32, le=4096)]


class Images(Frozen):
    unit: Literal["image", "lesion"] = Field(
        "image", description="image scores each file; lesion scores each box in the table."
    )
    region_size: Side = Field(128, description="Side in pixels of a lesion or a ready-cut region.")
    whole_size: tuple[Side, Side] = Field(
        (640, 384), description="Height and width in pixels of a whole breast."
    )
