"""The [images] section: how a file becomes a model's input."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from mammofed.common.schema import Frozen

Side = Annotated[int, Field(ge=32, le=4096)]


class Images(Frozen):
    unit: Literal["image", "lesion", "exam"] = Field(
        "image",
        description="image scores each file, lesion each box or mask, and exam a visit's views.",
    )
    content: Literal["auto", "whole", "region"] = Field(
        "auto", description="whole breasts, or ready-cut regions; auto judges each file."
    )
    region_size: Side = Field(128, description="Side in pixels of a lesion or a ready-cut region.")
    whole_size: tuple[Side, Side] = Field(
        (640, 384), description="Height and width in pixels of a whole breast."
    )
    context: float = Field(
        1.5, ge=1, le=8, description="Side of a lesion's region, in lengths of the lesion."
    )
    pectoral: Literal["keep", "remove"] = Field(
        "keep", description="remove blacks out the muscle in MLO views, with any lesion over it."
    )

    @field_validator("whole_size")
    @classmethod
    def _oblong(cls, size: tuple[int, int]) -> tuple[int, int]:
        if size[0] == size[1]:
            raise ValueError(
                "images.whole_size cannot be square, which marks a region: try [640, 384]."
            )
        return size
