"""Which rows a query is about, and how their features are transformed."""

from pydantic import Field

from mammofed.common.predictors.steps import Step
from mammofed.common.schema import Frozen
from mammofed.common.tasks import Split


class View(Frozen):
    split: Split
    steps: tuple[Step, ...] = Field((), max_length=32)

    def then(self, step: Step) -> "View":
        return self.model_copy(update={"steps": (*self.steps, step)})

    def on(self, split: Split) -> "View":
        return self.model_copy(update={"split": split})


TRAIN, VALIDATION, TEST = View(split="train"), View(split="validation"), View(split="test")
