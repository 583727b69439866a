"""Closed data types as bytes: JSON for the structure and safetensors for the arrays."""

import hashlib
from typing import Annotated, Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from mammofed.common.schema import Frozen

F = TypeVar("F", bound=Frozen)
Arrays = dict[str, NDArray[Any]]
MAX_JSON_BYTES = 16 << 20


def _store(array: NDArray[Any], info: SerializationInfo) -> str:
    assert isinstance(info.context, dict), "arrays are serialised through wire.split"
    name = str(len(info.context))
    info.context[name] = np.require(array, requirements="C")
    return name


def _fetch(value: object, info: ValidationInfo) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    # Each array serves once, so a short message cannot stand for a huge one.
    array = info.context.pop(value, None) if isinstance(value, str) and info.context else None
    if array is None or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise ValueError("an array is missing or not finite")
    return array


Array = Annotated[
    NDArray[Any], PlainValidator(_fetch), PlainSerializer(_store, str, when_used="json")
]


def split(value: Frozen, indent: int | None = None) -> tuple[str, Arrays]:
    """The JSON of `value`, and the arrays that it refers to by name."""
    arrays: Arrays = {}
    return value.model_dump_json(context=arrays, indent=indent), arrays


def join(kind: type[F], text: str | bytes, arrays: Arrays) -> F:
    return kind.model_validate_json(text, context=dict(arrays))


def encode(value: Frozen) -> bytes:
    text, arrays = split(value)
    return safetensors.numpy.save({**arrays, "json": np.frombuffer(text.encode(), np.uint8)})


def decode(kind: type[F], data: bytes) -> F:
    """The inverse of `encode`. Raises ValueError for anything but a well-formed `kind`."""
    try:
        arrays = safetensors.numpy.load(data)
        text = arrays.pop("json")
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError("not a mammofed message") from error
    if text.nbytes > MAX_JSON_BYTES:
        raise ValueError("the message's structure is too large")
    return join(kind, text.tobytes(), arrays)


def digest(*values: Frozen) -> str:
    """SHA-256 of the values' content, without copying their arrays."""
    state = hashlib.sha256()
    for value in values:
        text, arrays = split(value)
        state.update(text.encode())
        for array in arrays.values():
            state.update(f"{array.dtype}{array.shape}".encode())
            state.update(array.data)
    return state.hexdigest()
