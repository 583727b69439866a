"""The [federation] section: how the sites' answers are combined."""

from pydantic import Field

from mammofed.common.schema import Frozen


class Cooperation(Frozen):
    masking: bool = Field(True, description="Show the coordinator only totals over the sites.")
    quorum: int | None = Field(
        None,
        ge=3,
        examples=[3],
        description="Network training goes on while this many sites answer. Default: all of them.",
    )
    sites: tuple[str, ...] | None = Field(
        None,
        min_length=1,
        examples=[["north", "south", "east"]],
        description="The hospitals that `mammofed propose` asks. Default: all that are enrolled.",
    )
