"""The [backbone] and [training] sections: the pretrained network and its fine-tuning."""

from typing import Annotated

from pydantic import Field

from mammofed.common.schema import Frozen

# No colon or slash: timm would take such a name for a hub address or a folder.
Architecture = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$")]


class Backbone(Frozen):
    name: Architecture = Field("resnet18.a1_in1k", description="A timm model name.")
    weights: str | None = Field(
        None,
        examples=["model.safetensors"],
        description="A file with its weights. Fetched once from huggingface.co when left out.",
    )


class Training(Frozen):
    rounds: int = Field(20, ge=1, le=2000, description="Rounds of federated averaging.")
    epochs: int = Field(1, ge=1, le=100, description="Passes over a site's images in a round.")
    batch_size: int = Field(16, ge=2, le=1024, description="Images in a step.")
    learning_rate: float = Field(1e-3, gt=0, le=10, description="The schedule's peak, for AdamW.")
