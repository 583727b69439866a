"""Feed damaged tables or images to intake: `intake_fuzz.py tables|images SECONDS [SEED]`.

It fails on any error but a user's message, and on an input that takes over ten seconds or 2 GB.
The input in hand stays in the printed folder. No peers.
"""

import faulthandler
import io
import random
import resource
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import openpyxl
from pydicom import uid

sys.path.insert(0, str(Path(__file__).parents[1]))

from mammograms import ENCODERS, lut, phantom, write_dicom

from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.client.intake.decoding import read_header
from mammofed.client.intake.pictures import Order, prepare
from mammofed.client.intake.records import Box, Unusable
from mammofed.common.errors import UserError
from mammofed.common.settings.images import Images

TABLES = [
    "path,patient_id,label,side,view,density,date,split,x,y,width,height,mask,reader_score\n"
    'a.dcm,007,malignant,L,CC,3,25/03/2024,train,10,20,8,9,,4a\n"a",8,benign,R,MLO,B,,,,,,,a,0.5\n',
    "Export;;\nAccession Number;Side;Label;BI-RADS\nA1;L;normal;1\nA2;R;benign;2\n",
    "patient_id,left or right breast,assessment,pathology,image file path,ROI mask file path\n"
    'P_1,LEFT,4,BENIGN,Mass-Test_P_1/1.1/1.2/0.dcm,"Mass-Test_P_1_1/1.1/1.3/1.dcm\n"\n',
    "study_id,image_id,breast_birads,xmin,ymin,xmax,ymax\ns,a,BI-RADS 4,1.5,2,30,40\n",
    "patient_id,image_id,laterality,machine_id,cancer,biopsy\n1,a,L,2,0,1\n",
]
TOKENS = [b"\xff" * 4, bytes(4), b"\xff\x7f", b"\x01\x00", b"\xfe\xff\x00\xe0", b"\xff\xd9", b"SQ"]
TOKENS += [
    b'"',
    b",",
    b";",
    b"\n",
    b"\\",
    b"/",
    b"-",
    b"..",
    b"nan",
    b"1e308",
    b"9" * 12,
    b"\xc2\xb2",
]


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 4, 16])):
        at = chance.randrange(min(len(content), chance.choice([900, 1 << 30])) + 1)
        token = chance.choice([chance.choice(TOKENS), chance.randbytes(1), chance.randbytes(1)])
        span = chance.choice([len(token)] * 6 + [0, chance.randrange(40)])
        content[at : at + span] = token * chance.choice([1] * 30 + [0, 300])
    return bytes(
        content if chance.random() > 0.03 else content[: chance.randrange(len(content) + 1)]
    )


def tables(folder, chance):
    write_dicom(folder / "data/a.dcm", phantom(shape=(48, 32)), AccessionNumber="A1")
    book, saved, cache = openpyxl.Workbook(), io.BytesIO(), Cache(folder / "cache")
    for line in TABLES[0].splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.active.merge_cells("B2:B3")
    book.save(saved)
    with zipfile.ZipFile(saved) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}

    def attempt():
        file = folder / "data/labels.csv"
        if chance.random() < 0.3:
            damaged = chance.choice([*parts, *["xl/worksheets/sheet1.xml"] * 12])
            with zipfile.ZipFile(file, "w") as archive:
                for name, part in parts.items():
                    archive.writestr(name, mutated(part, chance) if name == damaged else part)
        else:
            text = chance.choice(TABLES).encode(chance.choice(["utf-8"] * 5 + ["utf-16"]))
            file.write_bytes(mutated(chance.choice([text] * 20 + [saved.getvalue()]), chance))
        load_cohort(file, Images(unit=chance.choice(["image", "lesion", "exam"])), cache)

    return attempt


def images(folder, chance):
    pixels, file = phantom(shape=(160, 112)), folder / "image"
    narrow = (pixels >> 3).astype(np.uint8)
    headers = [
        {"WindowCenter": [1300, 900], "WindowWidth": [2000, 800], "PixelPaddingValue": 0},
        {"VOILUTSequence": lut(range(0, 4000, 100)), "RescaleSlope": 0.02, "StudyDate": "20240101"},
    ]
    seeds = [
        write_dicom(
            file, *((narrow, syntax, 8) if eight else (pixels, syntax)), **tags
        ).read_bytes()
        for syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *ENCODERS)
        for eight in [syntax == uid.JPEGBaseline8Bit]
        for tags in headers
    ]
    for image in (narrow, np.dstack([pixels] * 3)):
        seeds += [cv2.imencode(kind, image)[1].tobytes() for kind in (".png", ".tif", ".pnm")]
    seeds.append(cv2.imencode(".jpg", narrow)[1].tobytes())

    def attempt():
        file.write_bytes(content := mutated(chance.choice(seeds), chance))
        header = read_header(file)
        unit = chance.choice(["image", "image", "lesion"])
        order = Order(
            (header.height, header.width), chance.choice([None, Box(9, 50, 20, 20)]), True
        )
        prepare(content, [], order, Images(unit=unit, region_size=32, whole_size=(48, 32)))

    return attempt


def main(kind, seconds, seed=0):
    cv2.setNumThreads(1)
    folder = Path(tempfile.mkdtemp(prefix="mammofed-fuzz-"))
    print(f"Inputs are written to {folder}", flush=True)
    attempt = {"tables": tables, "images": images}[kind](folder, random.Random(int(seed)))
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    faulthandler.enable()
    outcomes, slowest, end = Counter(), 0, time.monotonic() + float(seconds)
    while time.monotonic() < end:
        faulthandler.dump_traceback_later(60, exit=True)
        start = time.process_time()
        try:
            attempt()
            outcomes["read"] += 1
        except (UserError, Unusable):
            outcomes["refused"] += 1
        slowest = max(slowest, time.process_time() - start)
        assert slowest < 10
    faulthandler.cancel_dump_traceback_later()
    print("| Input | Read | Refused | Slowest, s |\n|---|--:|--:|--:|")
    print(f"| {kind} | {outcomes['read']:,} | {outcomes['refused']:,} | {slowest:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
