"""A researcher's own network, known to timm in this process for the length of a simulation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from timm.models import _registry

from mammofed.common.errors import UserError
from mammofed.common.nets import architectures


@contextmanager
def registered(architecture: str, build: Callable[[int], Any]) -> Iterator[None]:
    """`build` takes the number of classes, and gives a module with its starting weights."""

    def create(num_classes: int, **_: Any) -> torch.nn.Module:
        module = build(num_classes)
        if not hasattr(module, "get_classifier"):  # the head, which private training asks for
            head = [part for part in module.modules() if list(part.parameters(recurse=False))][-1]
            module.get_classifier = lambda: head
        return module

    _try(build)
    try:
        # timm has no call that takes a model out again.
        with patch.dict(_registry._model_entrypoints, {architecture: create}):
            yield
    finally:
        architectures._shell.cache_clear()


def _try(build: Callable[[int], Any]) -> None:
    """Let a mistake in `build` show its own traceback, before any site runs."""
    module = build(2)
    if not isinstance(module, torch.nn.Module) or not list(module.parameters()):
        raise UserError("build gave no torch module with parameters: return your network from it.")
