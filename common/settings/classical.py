"""The [classical] section: models on rows of features."""

from pydantic import Field

from mammofed.common.schema import Frozen


class Classical(Frozen):
    l2: float | None = Field(
        None,
        gt=0,
        examples=[300.0],
        description="Penalty on the weights (1/C). Chosen on validation patients when left out.",
    )
