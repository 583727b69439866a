"""Small synthetic mammograms in the forms that scanners and archives write."""

from functools import partial

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.encaps import encapsulate

from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.common.settings.images import Images
from mammofed.common.storage import cache_folder

LESION = (40, 100, 24, 20)  # x, y, width and height in a phantom of the default size
_j2k = partial(imagecodecs.jpeg2k_encode, codecformat="j2k")
ENCODERS = {
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1),
    uid.JPEGLossless: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=6),
    uid.JPEGLSLossless: lambda pixels, bitspersample: imagecodecs.jpegls_encode(pixels),
    uid.JPEGLSNearLossless: lambda pixels, bitspersample: imagecodecs.jpegls_encode(pixels, 2),
    uid.JPEG2000Lossless: partial(_j2k, reversible=True),
    uid.JPEG2000: partial(_j2k, level=60, reversible=False),
    uid.HTJ2KLossless: lambda pixels, bitspersample: imagecodecs.htj2k_encode(
        pixels, reversible=True
    ),
    uid.JPEGExtended12Bit: partial(imagecodecs.jpeg8_encode, level=95),
    uid.JPEGBaseline8Bit: partial(imagecodecs.jpeg8_encode, level=95),
}


def phantom(seed=0, shape=(256, 192)):
    """Tissue from 500 to 2,000 with a lesion at LESION, air at 0, chest wall on the left."""
    y, x = np.indices(shape) / np.array(shape)[:, None, None] * np.array([256, 192])[:, None, None]
    radius = (x / 130) ** 2 + ((y - 128) / 110) ** 2
    tissue = 650 + 600 * (1 - radius) + np.random.default_rng(seed).uniform(-150, 150, shape)
    left, top, width, height = LESION
    tissue += 600 * ((x >= left) & (x < left + width) & (y >= top) & (y < top + height))
    return np.where(radius < 1, tissue, 0).astype(np.uint16)


def write_dicom(file, pixels, syntax=uid.ExplicitVRLittleEndian, bits=12, **tags):
    """A tag given as None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.preamble = bytes(128)
    defaults = {
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[file.name]),
        "Modality": "MG",
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    dataset.update({tag: value for tag, value in (defaults | tags).items() if value is not None})
    if syntax in ENCODERS:
        frame = ENCODERS[syntax](np.ascontiguousarray(pixels), bitspersample=bits)
        dataset.add_new("PixelData", "OB", encapsulate([bytes(frame)], fragments_per_frame=2))
    elif syntax == uid.RLELossless:
        dataset.compress(syntax, pixels)
    else:
        stored = pixels if syntax.is_little_endian else pixels.byteswap()
        dataset.add_new("PixelData", "OW", stored.tobytes())
    file.parent.mkdir(parents=True, exist_ok=True)
    dcmwrite(file, dataset)
    return file


def write_image(file, pixels):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file)
    return file


def lut(entries, first=0):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries), first, 16])
    item.add_new("LUTData", "OW", np.asarray(entries, "<u2").tobytes())
    return [item]


def load(data, **recipe):
    return load_cohort(data, Images(**recipe), Cache(cache_folder()))


def picture_of(sample):
    return Cache(cache_folder()).picture(sample.key)


def seen(file, **recipe):
    """A file as models get it, from 0 to 1."""
    cohort = load(file, **recipe)
    assert not cohort.skipped, cohort.skipped
    return picture_of(cohort.samples[0]).pixels / 65535


def reasons(cohort):
    return {skipped.path: skipped.reason for skipped in cohort.skipped}
