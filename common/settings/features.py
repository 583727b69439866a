"""The [features] section: how an image becomes a row of numbers."""

from typing import Literal

from pydantic import Field

from mammofed.common.schema import Frozen


class Features(Frozen):
    extract: tuple[Literal["deep", "glcm"], ...] = Field(
        ("deep",), min_length=1, description="Feature families. The default depends on the model."
    )

    @property
    def needs_backbone(self) -> bool:
        return "deep" in self.extract

    def columns(self, width: int) -> list[str]:
        """A name, as family/feature, for each of the matrix's `width` columns."""
        return [f"{self.extract[0]}/{number}" for number in range(width)]
