"""The default model from 10 to 100 sites: time and memory of the whole command, features cached.

    python tests/benchmarks/many_sites.py [FOLDER]

It has no peer. Each site holds 20 synthetic patients with one region each, so the data grows with
the sites. FOLDER keeps the images and their cache for another time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from mammofed.client.phantoms.regions import region

SITES, PATIENTS = (10, 25, 50, 100), 20


def write_data(folder):
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(max(SITES) * PATIENTS):
        random = np.random.default_rng(number)
        # One image in five has the other class's look, so that the fit is as hard as a real one.
        malignant, misleading = random.random() < 0.45, random.random() < 0.2
        if not (file := folder / f"{number}.png").exists():
            pixels = region(random, malignant != misleading) * 255
            Image.fromarray(pixels.astype(np.uint8)).save(file)
        rows.append(f"{file.name},synthetic-{number},{'malignant' if malignant else 'benign'}\n")
    for sites in SITES:
        table = "path,patient_id,label\n" + "".join(rows[: sites * PATIENTS])
        (folder / f"{sites}-sites.csv").write_text(table)


def simulate(folder, table, sites):
    """Seconds, CPU seconds, gigabytes at the peak, and rounds."""
    environment = {**os.environ, "MAMMOFED_CACHE": str(folder / "cache")}
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("mammofed"), "simulate", folder / "data" / table]
        began = time.monotonic()
        process = subprocess.Popen(
            [*command, "--sites", str(sites), "--out", out], env=environment, stdout=sys.stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        if status:
            sys.exit("The simulation failed.")
        rounds = json.loads(Path(out, "metrics.json").read_text())["rounds"]
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, rounds


def main(folder):
    write_data(folder / "data")
    simulate(folder, f"{max(SITES)}-sites.csv", 3)  # fills the cache
    print("| Sites | Time | CPU time | Peak memory | Rounds | CPU time per site and round |")
    print("|---|---|---|---|---|---|")
    for sites in SITES:
        seconds, cpu, memory, rounds = simulate(folder, f"{sites}-sites.csv", sites)
        print(
            f"| {sites} | {seconds:.1f} s | {cpu:.1f} s | {memory:.2f} GB | {rounds}"
            f" | {1000 * cpu / sites / rounds:.1f} ms |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
