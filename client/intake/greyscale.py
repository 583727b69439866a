"""DICOM's path from stored values to brightness (PS3.3 C.11), as one lookup table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from mammofed.client.intake.dicom import text, values


def display_table(dataset: Dataset, sample: NDArray[Any]) -> NDArray[np.uint16]:
    """The brightness of each stored code: modality LUT, then VOI, then at most one inversion.

    `sample` holds some of the image's codes, from which padding learns the level of air.
    """
    stored = _stored(dataset, np.arange(1 << dataset.BitsStored))
    shown = _voi(dataset, _modality(dataset, stored))
    # INVERSE restates MONOCHROME1; it is no second inversion (C.8.11.3.1.2).
    inverse = text(dataset, "PresentationLUTShape").upper() == "INVERSE"
    if inverse or text(dataset, "PhotometricInterpretation") == "MONOCHROME1":
        shown = -shown
    table = np.rint((shown - shown.min()) * (65535 / (np.ptp(shown) or 1))).astype(np.uint16)
    if (padding := padding_codes(dataset)).any():
        table[padding] = _air(table[sample[~padding[sample]]])
    return table


def padding_codes(dataset: Dataset) -> NDArray[np.bool_]:
    """Which stored codes fill the frame and are no part of the image (C.7.5.1.1.2)."""
    codes = np.arange(1 << dataset.BitsStored)
    ends = values(dataset, "PixelPaddingValue")
    if not ends:
        return codes < 0
    ends = [_word(dataset, end) for end in ends + values(dataset, "PixelPaddingRangeLimit")]
    stored = _stored(dataset, codes)
    return (min(ends) <= stored) & (stored <= max(ends))


def _air(shown: NDArray[Any]) -> int:
    """The level of the image's own air, or black where the padding is all the air there is."""
    if not shown.size:
        return 0
    low, near, high = np.percentile(shown, [1, 10, 99])
    return int(near) if near - low <= 0.03 * (high - low) else 0


def _stored(dataset: Dataset, codes: NDArray[Any]) -> NDArray[Any]:
    half = len(codes) // 2
    return (codes ^ half) - half if dataset.get("PixelRepresentation") else codes


def _word(dataset: Dataset, value: int | bytes) -> int:
    """A US or SS value, with the pixels' own sign whichever of the two the writer chose."""
    word = (int.from_bytes(value[:2], "little") if isinstance(value, bytes) else value) & 0xFFFF
    return (word ^ 0x8000) - 0x8000 if dataset.get("PixelRepresentation") else word


def _modality(dataset: Dataset, stored: NDArray[Any]) -> NDArray[Any]:
    if tables := dataset.get("ModalityLUTSequence"):
        return _look_up(dataset, tables[0], stored)
    slope, intercept = _first(dataset, "RescaleSlope"), _first(dataset, "RescaleIntercept")
    return stored * (slope or 1.0) + (intercept or 0.0)


def _voi(dataset: Dataset, x: NDArray[Any]) -> NDArray[Any]:
    """The first VOI LUT, else the first window (C.11.2.1.2 and C.11.2.1.3), else no change."""
    if (tables := dataset.get("VOILUTSequence")) and tables[0].get("LUTData"):
        return _look_up(dataset, tables[0], x)
    centre, width = _first(dataset, "WindowCenter"), _first(dataset, "WindowWidth")
    function = text(dataset, "VOILUTFunction").upper()
    if centre is None or width is None or width <= 0:
        return x
    if function == "SIGMOID":
        return np.tanh(2 * (x - centre) / width)  # the standard's logistic, without overflow
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    return np.clip((x - centre) / width, -0.5, 0.5) if width > 0 else x


def _look_up(dataset: Dataset, lut: Dataset, x: NDArray[Any]) -> NDArray[Any]:
    count, first, _ = lut.LUTDescriptor
    count, entries = count & 0xFFFF or 0x10000, lut.LUTData
    if isinstance(entries, bytes):
        word = "<u2" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        entries = np.frombuffer(entries, word if len(entries) >= 2 * count else "u1")
    # The first mapped value is signed where the table's input can be negative (C.11.2.1.1).
    if x.min() < 0 and first >= 0x8000:
        first -= 0x10000
    return np.asarray(entries, float)[np.clip(np.rint(x) - first, 0, count - 1).astype(int)]


def _first(dataset: Dataset, keyword: str) -> float | None:
    found = [float(value) for value in values(dataset, keyword)[:1]]
    if not np.isfinite(found).all():
        raise ValueError(f"{keyword} is not a number")
    return found[0] if found else None
