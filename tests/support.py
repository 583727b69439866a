"""Small synthetic cohorts, and simulated sites whose features a test chooses."""

import csv
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from mammofed.client.answers import ANSWERS
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.records import Record, Sample
from mammofed.common.settings import load_settings
from mammofed.common.storage import cache_folder
from mammofed.server.federation import Federation
from mammofed.server.simulation.engines import run_locally
from mammofed.server.simulation.hospitals import hospitals


def write_regions(folder, patients=60, seed=0, prefix="patient"):
    """Two 48 px regions a patient. Malignant ones are rougher, so any model can learn them."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows = [["path", "patient_id", "label", "density"]]
    blob = np.exp(-((np.indices((48, 48)) - 24) ** 2).sum(axis=0) / 200)
    for number in range(patients):
        label = ["malignant", "benign", "malignant", "normal"][number % 4]
        for view in ("CC", "MLO"):
            noise = random.uniform(9, 24) if label == "malignant" else random.uniform(2, 11)
            pixels = 70 + 100 * blob + noise * random.standard_normal(blob.shape)
            name = f"{prefix}-{number}-{view}.png"
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
            rows.append([name, f"{prefix}-{number}", label, number % 4 + 1])
    with (folder / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)
    return folder


def command(program, *arguments):
    """Run an installed command as a user would."""
    executable = Path(sys.executable).with_name(program)
    return subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True)


def skewed_table(rows=300, width=6, classes=2, sites=3, seed=0):
    """Features, classes, sites and splits. The first site holds a single class."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    x = random.normal(size=(rows, width)) + 0.7 * random.normal(size=(classes, width))[y]
    x = x @ (np.eye(width) + 0.3 * random.normal(size=(width, width))) * np.logspace(-2, 2, width)
    site = np.where((y == 0) & (random.random(rows) < 0.6), 0, random.integers(1, sites, rows))
    split = random.choice(["train", "validation", "test"], rows, p=[0.6, 0.2, 0.2])
    return x.astype(np.float32), y, site, split


@contextmanager
def table_sites(x, y, site, split, patient=None, **options):
    """A study and its gates over the rows of `x`, with no images behind them."""
    options = {"model": "lda", "features": {"extract": ["glcm"]}} | options
    settings = load_settings(task="density" if y.max() > 1 else "malignancy", **options)
    patient = np.arange(len(y)) if patient is None else patient

    def sample(row):
        label = "malignant" if y[row] else "benign"
        record = Record("", Path(), str(patient[row]), label, density=y[row] + 1, split=split[row])
        return Sample(record, str(row))

    members = {f"site-{s}": np.flatnonzero(site == s) for s in np.unique(site)}
    sites = {name: [sample(row) for row in rows] for name, rows in members.items()}

    def reference(query, rows):
        """Stands in for the synthetic images: rows of the right scale, and no signal."""
        noise = np.random.default_rng(0).normal(size=(query.count, x.shape[1]))
        return (np.nanmedian(x, axis=0) + noise * np.nanstd(x, axis=0)) / len(sites)

    with (
        hospitals(settings, sites, Cache(cache_folder())) as (study, gates),
        patch.dict(ANSWERS, reference=reference),
    ):
        for name, gate in gates.items():
            dataset_of(gate, study).inputs.raw = x[members[name]]
        yield study, gates


def dataset_of(gate, study):
    return gate._studies.approved(study.id)


def on_table(job, *table, **options):
    """Run `job(federation)` over `table_sites`, through Flower and the gates."""
    with table_sites(*table, **options) as (study, gates):
        return run_locally(lambda link: job(Federation(study, link, cache_folder())), gates)


class Matrix:
    """A predictor's inputs, from a plain feature matrix."""

    def __init__(self, x):
        self.x = x.astype(float)

    def __len__(self):
        return len(self.x)

    def features(self, steps):
        x = self.x
        for step in steps:
            x = step.apply(x)
        return x
