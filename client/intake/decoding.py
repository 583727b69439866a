"""A file's pixels, as a radiologist would see them: bright tissue on a dark ground."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut

from mammofed.client.intake.records import Unusable


def decode(file: Path) -> tuple[NDArray[Any], str | None]:
    """The pixels from 0 to 1, and the header's patient id."""
    patient = None
    try:
        if pydicom.misc.is_dicom(file):
            dataset = pydicom.dcmread(file)
            patient = str(dataset.get("PatientID", "")) or None
            pixels = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
            pixels = pixels.astype(np.float32)
            if dataset.PhotometricInterpretation == "MONOCHROME1":
                pixels = -pixels
        else:
            with Image.open(file, formats=["PNG", "JPEG", "TIFF", "PPM"]) as image:
                pixels = np.asarray(image.convert("F"))
    except Exception as error:
        raise Unusable("It cannot be read as an image: export it again.") from error
    if pixels.ndim != 2 or not np.ptp(pixels) > 0:
        raise Unusable("It is blank, or not a single grey image: export it again.")
    return (pixels - pixels.min()) / np.ptp(pixels), patient
