"""A DICOM header: whose image it is, and whether it is a mammogram fit for viewing."""

import zlib
from datetime import date
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from mammofed.client.intake.limits import MAX_IMAGE_BYTES, MIB, check_bytes, check_size
from mammofed.client.intake.records import Header, Unusable

_RAW = {
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
}
_VOLUMES = {
    uid.BreastTomosynthesisImageStorage,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
}
# Film scans and secondary captures carry any of the X-ray and catch-all modalities.
_MODALITIES = {"", "MG", "CR", "DX", "RG", "OT", "SC", "DF"}
# PS3.16 CID 4014, by SNOMED CT code and by the older SNOMED RT one.
_VIEWS = {
    **dict.fromkeys(["399162004", "R-10242"], "CC"),
    **dict.fromkeys(["399368009", "R-10226"], "MLO"),
    **dict.fromkeys(["399260004", "R-10224"], "ML"),
    **dict.fromkeys(["399352003", "R-10228"], "LM"),
    **dict.fromkeys(["399192008", "R-1024A"], "XCCL"),
    **dict.fromkeys(["399101009", "R-1024B"], "XCCM"),
}


def is_dicom(start: bytes) -> bool:
    """Older archives write no preamble, and begin with the first group of tags."""
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def read_dicom(stream: BinaryIO, pixels: bool) -> Dataset:
    """Parse a file and refuse what is no mammogram. Large values stay in the stream."""
    _check_inflation(stream)
    stream.seek(0)
    dataset = pydicom.dcmread(stream, defer_size=4096, stop_before_pixels=not pixels, force=True)
    if not dataset:  # pydicom gives up what it has read when compressed pixels break off
        raise Unusable("It is truncated: export or copy it again.")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    _check_kind(dataset)
    check_size(dataset.Rows, dataset.Columns)
    return dataset


def header_of(dataset: Dataset) -> Header:
    sides = (text(dataset, "ImageLaterality"), text(dataset, "Laterality"))
    codes = (text(item, "CodeValue") for item in dataset.get("ViewCodeSequence") or [])
    make = text(dataset, "Manufacturer"), text(dataset, "ManufacturerModelName")
    storage = text(dataset, "BitsStored"), text(dataset, "PhotometricInterpretation")
    return Header(
        dataset.Rows,
        dataset.Columns,
        " ".join([text(dataset.file_meta, "TransferSyntaxUID"), *storage]),
        patient_id=text(dataset, "PatientID") or None,
        side=next((side.upper() for side in sides if side.upper() in ("L", "R")), None),
        view=text(dataset, "ViewPosition").upper() or _VIEWS.get(next(codes, "")),
        date=_date(text(dataset, "StudyDate")) or _date(text(dataset, "AcquisitionDate")),
        scanner=" ".join(make).strip() or None,
        accession=text(dataset, "AccessionNumber") or None,
        study_uid=text(dataset, "StudyInstanceUID") or None,
        series_uid=text(dataset, "SeriesInstanceUID") or None,
        sop_uid=text(dataset, "SOPInstanceUID") or None,
    )


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An element's values, whether it has none, one or several."""
    value = dataset.get(keyword)
    if isinstance(value, MultiValue | list):
        return list(value)
    return [] if value is None or value == "" else [value]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(map(str, values(dataset, keyword))).strip()


def _check_kind(dataset: Dataset) -> None:
    kind = text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")
    image_type = set(text(dataset, "ImageType").upper().split("\\"))
    modality = text(dataset, "Modality").upper()
    if kind in _RAW or text(dataset, "PresentationIntentType").upper() == "FOR PROCESSING":
        raise Unusable("It is a raw FOR PROCESSING image: export the FOR PRESENTATION one.")
    # A 2D image generated from a volume names tomosynthesis too (PS3.3 C.8.11.7.1.4).
    sliced = kind in _VOLUMES or image_type & {"TOMOSYNTHESIS", "TOMO_PROJ", "VOLUME"}
    frames = int(text(dataset, "NumberOfFrames") or 1)
    if frames > 1 or (sliced and "GENERATED_2D" not in image_type):
        raise Unusable("It is tomosynthesis or has several frames: export the 2D mammogram.")
    if not (dataset.get("Rows") and dataset.get("Columns")):
        raise Unusable(
            "It is a DICOM report or other object without an image, or is truncated:"
            " leave it out, or export it again."
        )
    if modality not in _MODALITIES:
        raise Unusable(f"Its modality is {modality[:16]}, not mammography: leave it out.")
    if text(dataset, "QualityControlImage").upper() == "YES":
        raise Unusable("It is a quality control image, not a patient's: leave it out.")


def _check_inflation(stream: BinaryIO) -> None:
    """pydicom inflates a deflated file whole, however large it turns out."""
    stream.seek(0)
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while size <= MAX_IMAGE_BYTES and not inflater.eof and (chunk := stream.read(MIB // 64)):
            size += len(inflater.decompress(chunk))
        check_bytes(size)


def _date(value: str) -> str | None:
    try:
        return date.fromisoformat(value.replace(".", "")).isoformat()
    except ValueError:
        return None
