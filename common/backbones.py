"""Pretrained weights as files named by their digest. Only the coordinator contacts a model hub."""

import hashlib
from pathlib import Path

import safetensors.numpy

from mammofed.common.errors import Code, Refused, UserError
from mammofed.common.model import Model
from mammofed.common.predictors.blend import networks_of
from mammofed.common.settings import Settings
from mammofed.common.settings.network import OWN
from mammofed.common.storage import write_atomically


def backbone_path(store: Path, digest: str) -> Path:
    return store / "backbones" / f"{digest}.safetensors"


def keep_backbone(store: Path, weights: bytes, expected: str | None = None) -> str:
    digest = hashlib.sha256(weights).hexdigest()
    if expected not in (None, digest):
        raise Refused(Code.OUTSIDE_STUDY, "the pretrained weights are not those of the study")
    if not backbone_path(store, digest).exists():
        write_atomically(backbone_path(store, digest), weights)
    return digest


def fetch_backbone(store: Path, settings: Settings) -> str | None:
    """Put the study's pretrained weights into `store` and give their digest, if it needs any."""
    if settings.method.family != "network" and not settings.features.needs_backbone:
        return None
    if settings.backbone.name.startswith(OWN):
        return None
    source = Path(settings.backbone.weights or _download(settings.backbone.name))
    if not source.exists():
        raise UserError(f"There is no file or folder {source}: check backbone.weights.")
    weights = _earlier(source, settings.backbone.name) if source.is_dir() else source.read_bytes()
    return keep_backbone(store, weights)


def _earlier(folder: Path, architecture: str) -> bytes:
    """An earlier study's first network, in timm's format and marked with its task."""
    model = Model.load(folder)
    if not (networks := networks_of(model.predictor)):
        raise UserError(f"{folder} holds a {model.method} model: start from a network's result.")
    if (found := networks[0].architecture) != architecture:
        raise UserError(f'{folder} holds another network: set backbone.name = "{found}".')
    return safetensors.numpy.save(networks[0].weights, {"mammofed task": model.task})


def _download(name: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import logging

    if "." not in name:
        from mammofed.common.nets.architectures import hub_name

        name = hub_name(name) or name
    repository, file = f"timm/{name}", "model.safetensors"
    if isinstance(cached := try_to_load_from_cache(repository, file), str):
        return cached
    logging.set_verbosity_error()
    try:
        return hf_hub_download(repository, file)
    except Exception as error:
        raise UserError(
            f"Could not fetch {repository} from huggingface.co ({type(error).__name__}): check the"
            f" name and the connection, or give its {file} as backbone.weights in the study file."
        ) from error
