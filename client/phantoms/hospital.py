"""A synthetic hospital's export: four DICOM views a patient, and labels.csv."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydicom import Dataset, uid

from mammofed.client.phantoms.anatomy import BENIGN, MALIGNANT, WIDTH, Lesion, breast
from mammofed.common.terminal import track

_TOP = 4095


@dataclass(frozen=True)
class Hospital:
    name: str
    patients: int
    masses: float  # the share of its lesions that are masses, not calcifications
    gamma: float = 1
    noise: float = 0.004
    blur: float = 0.1
    inverted: bool = False  # stored as MONOCHROME1
    seed: int = 0


HOSPITALS = (
    Hospital("north", 100, masses=0.9, gamma=0.85, noise=0.004, seed=1),
    Hospital("harbour", 90, masses=0.15, gamma=1.3, noise=0.008, inverted=True, seed=2),
    Hospital("valley", 70, masses=0.6, gamma=1.05, noise=0.014, blur=0.7, seed=3),
)


def write_hospital(hospital: Hospital, parent: Path) -> Path:
    folder = parent / hospital.name
    (folder / "images").mkdir(parents=True)
    numbers = track(range(hospital.patients), f"Drawing {hospital.name}", hospital.patients)
    rows = [row for number in numbers for row in _write_patient(hospital, number, folder)]
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as table:
        writer = csv.writer(table)
        writer.writerow("path patient_id label side view density x y width height".split())  # noqa: SIM905
        writer.writerows(rows)
    return folder


def _write_patient(hospital: Hospital, number: int, folder: Path) -> list[list[Any]]:
    random = np.random.default_rng([hospital.seed, number])
    patient = f"SYNTHETIC-{hospital.name}-{number:04}"
    size, density = random.uniform(0.66, 0.92), int(random.integers(1, 5))
    labels = [random.choice(["malignant", "benign"], p=[0.65, 0.35])]
    labels.append(random.choice(["benign", "normal"], p=[0.3, 0.7]))
    rows = []
    for side, label in zip(random.permutation(["L", "R"]), labels, strict=True):
        kind = (MALIGNANT if label == "malignant" else BENIGN)[random.random() > hospital.masses]
        lesion = Lesion(kind, *random.uniform([12, 0.09, 0.3], [23, 0.22, 0.72]))
        for view in ("CC", "MLO"):
            image, box = breast(random, view, size, density, None if label == "normal" else lesion)
            if side == "R":
                image, box = image[:, ::-1], box and (WIDTH - box[0] - box[2], *box[1:])
            path = f"images/{number:04}-{side}-{view}.dcm"
            dataset = _dicom(_scanned(image, hospital, random), hospital, patient, str(side), view)
            dataset.save_as(folder / path, enforce_file_format=True)
            rows.append([path, patient, label, side, view, density, *(box or [""] * 4)])
    return rows


def _scanned(image: NDArray[Any], hospital: Hospital, random: Generator) -> NDArray[np.uint16]:
    image = cv2.GaussianBlur(image, (0, 0), hospital.blur).clip(0, 1) ** hospital.gamma
    image += hospital.noise * np.sqrt(image) * random.standard_normal(image.shape, np.float32)
    stored = np.rint(image.clip(0, 1) * _TOP).astype(np.uint16)
    return _TOP - stored if hospital.inverted else stored


def _dicom(pixels: NDArray[Any], hospital: Hospital, patient: str, side: str, view: str) -> Dataset:
    def identifier(*parts: str) -> uid.UID:
        return uid.generate_uid(entropy_srcs=[patient, *parts])

    dataset = Dataset()
    dataset.set_pixel_data(pixels, "MONOCHROME1" if hospital.inverted else "MONOCHROME2", 12)
    dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.SOPInstanceUID = identifier(side, view)
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = identifier(), identifier("series")
    dataset.Modality, dataset.PresentationIntentType = "MG", "FOR PRESENTATION"
    dataset.PatientID, dataset.PatientName = patient, "SYNTHETIC^PHANTOM"
    dataset.ImageLaterality, dataset.ViewPosition = side, view
    dataset.Manufacturer = f"Synthetic scanner, {hospital.name}"
    dataset.ImageComments = "Synthetic image made by mammofed. Not a patient."
    dataset.SyntheticData = "YES"
    dataset.WindowCenter, dataset.WindowWidth = (_TOP + 1) // 2, _TOP + 1
    return dataset
