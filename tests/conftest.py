import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from mammofed.client import privacy
from support import write_regions

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAMMOFED_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded_noise():
    """A test draws the same privacy noise on every run, unless it calls `undo` on this."""
    with pytest.MonkeyPatch.context() as patch:
        parent = np.random.default_rng(0)
        patch.setattr(privacy, "generator", lambda: parent.spawn(1)[0])
        yield patch


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that MAMMOFED_DATA names."""
    if not os.environ.get("MAMMOFED_DATA"):
        pytest.skip("MAMMOFED_DATA is not set")
    return Path(os.environ["MAMMOFED_DATA"])


@pytest.fixture(scope="session")
def regions(tmp_path_factory):
    """A synthetic cohort that no test may change."""
    return write_regions(tmp_path_factory.mktemp("regions"), patients=90)


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A [backbone] section for a very small untrained ResNet, so that tests need no download."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("backbone") / "tiny.safetensors"
    save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), file)
    return {"name": "test_resnet", "weights": str(file)}
