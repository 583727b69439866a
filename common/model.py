"""A trained model and its folder: JSON and safetensors, never pickle."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Self

import safetensors.numpy

from mammofed.common import wire
from mammofed.common.errors import UserError
from mammofed.common.predictors import Predictor
from mammofed.common.schema import Frozen
from mammofed.common.settings.features import Features
from mammofed.common.settings.images import Images
from mammofed.common.settings.network import Architecture
from mammofed.common.study import Digest, Study
from mammofed.common.tasks import Task

FORMAT = 1
BACKBONE_FILE = "backbone.safetensors"


def model_folder(folder: Path) -> Path:
    """A result folder stands for the model folder in it."""
    return folder / "model" if (folder / "model" / "model.json").is_file() else folder


class Recipe(Frozen):
    """How a file becomes a model's input, the same at every site and in `predict`."""

    images: Images
    features: Features | None = None  # None for networks alone, which read the images themselves
    architecture: Architecture | None = None  # these two where features come from a backbone
    backbone: Digest | None = None

    @classmethod
    def of(cls, study: Study) -> Self:
        settings = study.settings
        if settings.method.classifier is None:
            return cls(images=settings.images)
        backbone = study.backbone if settings.features.needs_backbone else None
        return cls(
            images=settings.images,
            features=settings.features,
            architecture=settings.backbone.name if backbone else None,
            backbone=backbone,
        )


class Model(Frozen):
    format: int = FORMAT
    method: str
    task: Task
    recipe: Recipe
    threshold: float | None  # scores at or above it count as positive; None for density
    predictor: Predictor

    def save(self, folder: Path, backbone: Path | None) -> None:
        """Write a folder that predicts on its own, with a copy of the `backbone` file if needed."""
        text, arrays = wire.split(self, indent=1)
        folder.mkdir()
        (folder / "model.json").write_text(text, encoding="utf-8")
        (folder / "model.safetensors").write_bytes(safetensors.numpy.save(arrays))
        if self.recipe.backbone:
            assert backbone is not None
            shutil.copyfile(backbone, folder / BACKBONE_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        folder = model_folder(folder)
        if not (folder / "model.json").is_file():
            raise UserError(f"{folder} holds no model.json: name the model folder of a result.")
        try:
            text = (folder / "model.json").read_bytes()
            if json.loads(text)["format"] > FORMAT:
                raise UserError(f"{folder} was written by a newer mammofed: upgrade to read it.")
            model = wire.join(cls, text, safetensors.numpy.load_file(folder / "model.safetensors"))
            if expected := model.recipe.backbone:
                found = hashlib.sha256((folder / BACKBONE_FILE).read_bytes()).hexdigest()
                if found != expected:
                    raise ValueError("the backbone is not the one that the model was fitted on")
        except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise UserError(f"The model in {folder} is damaged: copy it again.") from error
        return model
