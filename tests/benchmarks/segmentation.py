"""Overlap of each segmentation with the lesion circles of mini-MIAS, beside Otsu's threshold.

    MAMMOFED_DATA=... python tests/benchmarks/segmentation.py

Needs scikit-image, for the baseline.
"""

import os
import re
from pathlib import Path

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from mammofed.client.features.scene import Scene
from mammofed.client.imaging.preparation import box_outline
from mammofed.client.intake import index
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.common.settings.features import Features
from mammofed.common.settings.images import Images
from mammofed.common.storage import cache_folder

CONTEXTS = (1.5, 2.5)


def ours(name):
    return lambda picture: Scene(picture, Features(segment=name)).lesion


METHODS = {
    "Otsu's threshold (scikit-image)": lambda p: p.pixels > threshold_otsu(p.pixels),
    "`otsu`": ours("otsu"),
    "`fcmrg`": ours("fcmrg"),
    "`iris`": ours("iris"),
}


def dice(found, box):
    """Against the circle inscribed in the box. A failed segmentation scores 0."""
    left, top, width, height = cv2.boundingRect(box.view(np.uint8))
    y, x = np.indices(box.shape) + 0.5
    circle = np.hypot((x - left) / width - 0.5, (y - top) / height - 0.5) <= 0.5
    return 0 if found is None else 2 * (found & circle).sum() / (found.sum() + circle.sum())


def detection(folder, cache, calcified):
    """How often the iris filter's candidates in a whole breast fall inside a lesion's box."""
    cohort, hits = load_cohort(folder, Images(), cache), []
    for sample in cohort.samples:
        file = sample.record.file
        boxes = [row.box for row in cohort.lesions if row.file == file]
        if boxes and file.stem not in calcified:
            picture, place = cache.picture(sample.key), index.stored(sample.key, cache).placement
            marked = np.maximum.reduce([box_outline(box, (1024, 1024)) for box in boxes])
            inside = place.apply(marked, picture.pixels.shape) > 127
            found = [inside[y, x] for x, y in Scene(picture, Features()).candidates]
            hits.append([any(found[:1]), any(found)])
    first, five = np.mean(hits, axis=0)
    print(f"\nOf {len(hits)} whole breasts, {first:.0%} are hit first and {five:.0%} within five.")


def main():
    folder, cache = Path(os.environ["MAMMOFED_DATA"]) / "mini-mias", Cache(cache_folder())
    calcified = re.findall(r"^(mdb\d+) \w CALC", (folder / "Info.txt").read_text("latin-1"), re.M)
    columns = {}
    for context in CONTEXTS:
        samples = load_cohort(folder, Images(unit="lesion", context=context), cache).samples
        lesions = [s for s in samples if s.record.box and s.record.label != "normal"]
        soft = [s for s in lesions if s.record.file.stem not in calcified]
        for kind, group in (("lesions", lesions), ("without calcifications", soft)):
            title = f"{len(group)} {kind}, context {context}"
            columns[title] = [cache.picture(sample.key) for sample in group]
    print("| Mean Dice ± standard error | " + " | ".join(columns) + " |")
    print("|---" * (len(columns) + 1) + "|")
    for name, method in METHODS.items():
        scores = [[dice(method(p), p.lesion) for p in pictures] for pictures in columns.values()]
        cells = [f"{np.mean(s):.2f} ± {np.std(s) / np.sqrt(len(s)):.2f}" for s in scores]
        print(f"| {name} | " + " | ".join(cells) + " |")
    detection(folder, cache, calcified)


if __name__ == "__main__":
    main()
