"""A DICOM file's stored pixels, in whichever transfer syntax they were written."""

import io
import struct
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_frames
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_j2k_parameters

from mammofed.client.intake.records import Unusable

CUT_SHORT = "Its pixel data is truncated: export or copy it again."
_END = b"\xff\xd9"  # closes a JPEG, JPEG-LS or JPEG 2000 stream
_FRAME_MARKERS = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB, 0xF7}
_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_DECODERS: dict[str, Callable[[bytes], NDArray[Any]]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
}


def stored_pixels(dataset: Dataset, content: bytes, halvings: int) -> tuple[NDArray[Any], int]:
    """The pixels, and how many of `halvings` the codec has already made."""
    syntax, shape = dataset.file_meta.TransferSyntaxUID, (dataset.Rows, dataset.Columns)
    element = dataset.get_item("PixelData", keep_deferred=True)
    if element is None:
        raise Unusable("Its pixel data is missing or truncated: export or copy it again.")
    if dataset.BitsAllocated not in (8, 16) or not 0 < dataset.BitsStored <= dataset.BitsAllocated:
        raise Unusable("Its pixels are not stored in 8 or 16 bits: export it again.")
    grey = dataset.get("SamplesPerPixel", 1) == 1
    if syntax in uid.JPEG2000TransferSyntaxes:
        pixels, halvings = _jpeg_2000(_frame(dataset), shape, halvings if grey else 0)
    elif syntax in _DECODERS:
        frame = _frame(dataset)
        _check_shape(_jpeg_shape(frame), shape)
        pixels, halvings = _DECODERS[syntax](frame), 0
    elif syntax in _PLAIN and grey and isinstance(element, RawDataElement):
        pixels, halvings = _in_place(dataset, element, content), 0
    elif syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
        pixels, halvings = dataset.pixel_array, 0
    else:
        raise Unusable("Its transfer syntax is not supported: export it uncompressed.")
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    return pixels, halvings


def _in_place(dataset: Dataset, element: RawDataElement, content: bytes) -> NDArray[Any]:
    count, size = dataset.Rows * dataset.Columns, dataset.BitsAllocated // 8
    if min(element.length, len(content) - element.value_tell) < count * size:
        raise Unusable(CUT_SHORT)
    # A wrong width would shear the image. Some writers pad by a few bytes.
    if element.length >= (count + min(dataset.Rows, dataset.Columns)) * size:
        raise Unusable("It holds more pixels than its header declares: export it again.")
    pixels = np.frombuffer(content, f"<u{size}", count, element.value_tell)
    spare = (dataset.get("HighBit") or 0) + 1 - dataset.BitsStored
    return (pixels >> spare if spare > 0 else pixels).reshape(dataset.Rows, dataset.Columns)


def _frame(dataset: Dataset) -> bytes:
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    # The codecs would fill what is missing with grey.
    if _END not in frame.rstrip(b"\0")[-16:]:
        raise Unusable(CUT_SHORT)
    return frame


def _check_shape(found: tuple[int, ...], declared: tuple[int, int]) -> None:
    if found != declared:
        raise Unusable("Its compressed pixels are not of the declared size: export it again.")


def _jpeg_shape(frame: bytes) -> tuple[int, ...]:
    at = 2
    while frame[at + 1] not in _FRAME_MARKERS:
        if frame[at] != 0xFF:
            raise ValueError("no JPEG marker")
        at += 1 if frame[at + 1] == 0xFF else 2 + int.from_bytes(frame[at + 2 : at + 4])
    return struct.unpack_from(">HH", frame, at + 5)


def _jpeg_2000(frame: bytes, shape: tuple[int, int], halvings: int) -> tuple[NDArray[Any], int]:
    """Decode only the resolution levels that are needed."""
    with Image.open(io.BytesIO(frame), formats=["JPEG2000"]) as image:
        _check_shape(image.size[::-1], shape)
        # The count of levels is in the COD segment (ITU-T T.800 A.6.1).
        start = frame.index(b"\xff\x4f\xff\x51") + 4
        coding = frame.index(b"\xff\x52\x00", start + int.from_bytes(frame[start : start + 2]))
        halvings = min(halvings, frame[coding + 9])
        if not halvings or image.mode not in ("L", "I;16"):
            return imagecodecs.jpeg2k_decode(frame), 0
        # Pillow rounds the reduced size to nearest where the codec rounds up, and then fails.
        step = 1 << halvings
        image._size = -(-image.width // step) * step, -(-image.height // step) * step
        image.reduce = halvings  # type: ignore[assignment, method-assign]
        pixels = np.asarray(image)
    # Pillow also offsets signed samples, and shifts all samples to the top of the word.
    stream: dict[str, Any] = get_j2k_parameters(frame)
    pixels = pixels >> (8 * pixels.itemsize - stream["precision"])
    if stream["is_signed"]:
        pixels = (pixels - np.int32(1 << stream["precision"] - 1)).astype(np.int16)
    return pixels, halvings
