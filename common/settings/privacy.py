"""The [privacy] section: differential privacy for each patient, with all her images."""

from typing import Literal

from pydantic import Field

from mammofed.common.schema import Frozen


class Privacy(Frozen):
    epsilon: float | None = Field(
        None,
        ge=0.1,
        le=50,
        examples=[3.0],
        description="Set this to train under differential privacy. Smaller is more private.",
    )
    delta: float = Field(
        1e-5, ge=1e-9, le=1e-2, description="Must be below one over the number of patients."
    )
    layers: Literal["head", "norms", "all"] = Field(
        "head", description="What a network trains: its head, that and its norm layers, or all."
    )
    sample_rate: float = Field(
        0.5, ge=1e-3, le=1, description="A patient's chance of being in a network's step."
    )
    step_size: float = Field(
        1, gt=0, le=100, description="Scales a network's steps. 1 suits the noise and the cohort."
    )
    audit: bool | None = Field(
        None,
        examples=[True],
        description="Attack the study in a simulation. Default: for classical models only.",
    )
