"""The [privacy] section: differential privacy for each patient, with all her images."""

from pydantic import Field

from mammofed.common.schema import Frozen


class Privacy(Frozen):
    epsilon: float | None = Field(
        None,
        ge=0.1,
        le=100,
        examples=[3.0],
        description="Set this to train under differential privacy. Smaller is more private.",
    )
    delta: float = Field(
        1e-5, ge=1e-9, le=1e-2, description="Must be below one over the number of patients."
    )
