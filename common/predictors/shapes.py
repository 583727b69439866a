"""Checks on the arrays of a query or a model, so that a malformed one is refused on arrival."""

from typing import Any

from numpy.typing import NDArray

MAX_WIDTH = 16_384  # features, before and after any step
CLASSES = range(2, 5)
WIDTH = range(1, MAX_WIDTH + 1)


def require_real(array: NDArray[Any], *shape: int | range) -> None:
    if array.dtype.kind not in "fiu" or not _fits(array, shape):
        raise ValueError(f"an array of {array.dtype} has the unexpected shape {array.shape}")


def require_whole(array: NDArray[Any], values: range, *shape: int | range) -> None:
    require_real(array, *shape)
    inside = array.size == 0 or values.start <= array.min() <= array.max() < values.stop
    if array.dtype.kind != "i" or not inside:
        raise ValueError("an array of indices is out of range")


def _fits(array: NDArray[Any], shape: tuple[int | range, ...]) -> bool:
    return array.ndim == len(shape) and all(
        size in allowed if isinstance(allowed, range) else size == allowed
        for size, allowed in zip(array.shape, shape, strict=True)
    )
