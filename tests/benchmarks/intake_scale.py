"""`mammofed-site check` on 2,000 and 20,000 small synthetic DICOM files, cold and then warm.

Half of the files are stored as MONOCHROME1, so that the search for resaved copies runs too.
Whole breasts are prepared at 160 by 96 to spare the disk; a warm run reads no picture. No peers.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from mammograms import phantom, write_dicom

COUNTS = (2_000, 20_000)


def write_cohort(folder, count):
    rows = ["path,patient_id,label,side,view,date"]
    for number in range(count):
        pixels, inverted = phantom(number, (96, 64)), number % 2
        path = f"{number // 4}/{number}.dcm"
        photometric = "MONOCHROME1" if inverted else "MONOCHROME2"
        pixels = 4095 - pixels if inverted else pixels
        write_dicom(folder / path, pixels, PhotometricInterpretation=photometric)
        rows.append(
            f"{path},{number // 4},{'benign' if number % 5 else 'malignant'},L,CC,2024-01-31"
        )
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "study.toml").write_text("images.whole_size = [160, 96]")


def measured(data, count):
    program = Path(sys.executable).with_name("mammofed-site")
    start = time.perf_counter()
    process = subprocess.Popen(
        [program, "check", data, "--study", data / "study.toml"],
        env=os.environ | {"MAMMOFED_CACHE": str(data.with_name("cache"))},
        stdout=subprocess.PIPE,
        text=True,
    )
    report = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    assert report.startswith(f"{count:,} usable"), report
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{wall:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:.0f}"


def main():
    print("| Images | Run | Wall, s | CPU, s | Peak memory, MiB |\n|--:|---|--:|--:|--:|")
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as scratch:
            write_cohort(data := Path(scratch) / "data", count)
            for run in ("cold", "warm"):
                print(f"| {count:,} | {run} | {measured(data, count)} |", flush=True)


if __name__ == "__main__":
    main()
