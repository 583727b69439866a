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
from mammofed.common.model import BACKBONE_FILE, Model, model_folder
from mammofed.common.predictors.blend import networks_of
from mammofed.common.spreadsheet import as_text
from mammofed.common.terminal import say


def write_scores(
    folder: Path, data: Path, cache: Cache, out: TextIO, maps: Path | None = None
) -> None:
    """The score is the positive class's probability, or for density the expected grade."""
    model, folder = Model.load(folder), model_folder(folder)
    networks = networks_of(model.predictor)
    if maps and not networks:
        raise UserError(
            f"Only a network has activation maps, and this is {model.method}: leave out --maps."
        )
    if maps and maps.exists() and (not maps.is_dir() or any(maps.iterdir())):
        raise UserError(f"{maps} is in use, and a map could replace a file: name a new folder.")
    if any(network.local for network in networks):
        say("This is the study's shared model. `mammofed-site adapt` makes this site's own.")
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
    if maps:
        from mammofed.client.maps import write_maps

        write_maps(networks[0], samples, scores.tolist(), cache, maps)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["path", "score"])
    for sample, score in zip(samples, scores.tolist(), strict=True):
        writer.writerow([as_text(sample.record.path), score])
