"""A study: everything that a hospital approves, named by its digest."""

import secrets
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from mammofed.common import wire
from mammofed.common.schema import Frozen
from mammofed.common.settings import Settings

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
SiteName = Annotated[str, Field(min_length=1, max_length=200)]


class Study(Frozen):
    format: int = Field(1, ge=1, le=1)
    settings: Settings
    roster: dict[SiteName, Digest] = Field(min_length=1, max_length=1000)  # X25519 public keys
    backbone: Digest | None  # SHA-256 of the pretrained weights, where the method has any
    # Keeps a repeated study from repeating its masks.
    nonce: Digest = Field(default_factory=lambda: secrets.token_hex(32))

    @model_validator(mode="after")
    def _distinct_keys(self) -> Self:
        if len(set(self.roster.values())) < len(self.roster):
            raise ValueError("Two sites of the study have the same key.")
        return self

    @cached_property
    def id(self) -> str:
        return wire.digest(self)
