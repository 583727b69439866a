"""The fast path: the best device and precision at hand, with channels last."""

import ctypes
import platform
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

M = TypeVar("M", bound=torch.nn.Module)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def device() -> torch.device:
    _reuse_memory()
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


def _reuse_memory() -> None:
    """glibc hands large freed blocks back, and faulting them in again takes a fifth of a step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 256 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


@cache
def has_bf16() -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def autocast() -> torch.autocast:
    return torch.autocast(device().type, torch.bfloat16, enabled=has_bf16())


def place(module: M) -> M:
    return module.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def as_input(images: NDArray[Any]) -> torch.Tensor:
    """A batch of grey images, each standardised on its own so that scanners look more alike."""
    x = torch.from_numpy(images.astype(np.float32)).to(device())[:, None]
    deviation, mean = torch.std_mean(x, dim=(2, 3), keepdim=True)
    return (x - mean) / deviation.clamp(min=1e-6)
