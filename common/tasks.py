"""What a model predicts, and how a patient's findings become a class."""

from typing import Literal

Task = Literal["malignancy", "abnormality", "density"]
Label = Literal["normal", "benign", "malignant"]
Split = Literal["train", "validation", "test"]

LABELS: tuple[Label, ...] = ("normal", "benign", "malignant")  # in rising severity
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
CLASSES: dict[Task, tuple[str, ...]] = {
    "malignancy": ("not malignant", "malignant"),
    "abnormality": ("normal", "abnormal"),
    "density": ("density 1", "density 2", "density 3", "density 4"),
}


def target(task: Task, label: Label | None, density: int | None) -> int | None:
    """The index into CLASSES[task], or None where the finding that the task needs is missing."""
    if task == "density":
        return None if density is None else density - 1
    if label is None:
        return None
    return int(label == "malignant" if task == "malignancy" else label != "normal")
