"""Scoring a site's own images with a finished model."""

import csv
from pathlib import Path
from typing import TextIO

import numpy as np

from mammofed.client.inputs import SampleInputs
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.cohort import load_cohort
from mammofed.common import metrics
from mammofed.common.errors import UserError
from mammofed.common.model import BACKBONE_FILE, Model
from mammofed.common.spreadsheet import as_text
from mammofed.common.terminal import say


def write_scores(folder: Path, data: Path, cache: Cache, out: TextIO) -> None:
    """The score is the positive class's probability, or for density the expected grade."""
    model = Model.load(folder)
    cohort = load_cohort(data, model.recipe.images, cache)
    # A duplicate is kept out of training, but has a score like any other image.
    samples = list({(s.record.path, s.key): s for s in cohort.readable}.values())
    scored = {sample.record.path for sample in samples}
    for skipped in cohort.skipped:
        if skipped.path not in scored:
            say(f"Set aside {skipped.path}. {skipped.reason}")
    if not samples:
        raise UserError(f"{data} holds no usable image: see `mammofed-site check` for the reasons.")
    inputs = SampleInputs(samples, model.recipe, cache, folder / BACKBONE_FILE)
    chances = metrics.probability(metrics.log_odds(model.predictor.logits(inputs)))
    scores = chances @ np.arange(1, chances.shape[1] + 1)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["path", "score"])
    for sample, score in zip(samples, scores.tolist(), strict=True):
        writer.writerow([as_text(sample.record.path), score])
