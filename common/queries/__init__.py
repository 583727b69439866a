"""All that a hospital can be asked: a closed set of data types, never code."""

from typing import Annotated

from pydantic import Field

from mammofed.common.queries.evaluation import Count, Score, Spread, Summary
from mammofed.common.queries.gradient import Gradient
from mammofed.common.queries.moments import Moments
from mammofed.common.queries.training import Train

AnyQuery = Annotated[
    Count | Moments | Gradient | Train | Score | Spread | Summary, Field(discriminator="kind")
]
