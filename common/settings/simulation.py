"""The [simulation] section, which only the simulator reads."""

from typing import Literal

from pydantic import Field

from mammofed.common.schema import Frozen


class Simulation(Frozen):
    sites: int | None = Field(
        None, ge=1, le=1000, examples=[3], description="Sites that one data set is divided into."
    )
    partition: Literal["iid"] = Field("iid", description="How patients are dealt to the sites.")
    compare: bool = Field(False, description="Also fit on the pooled data, and at each site alone.")
