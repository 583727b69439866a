"""Features of synthetic images. The gate charges nothing for these, so no row may be read here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mammofed.client.dataset import Rows
from mammofed.client.features.matrix import feature_matrix
from mammofed.client.phantoms.reference import synthetic_samples
from mammofed.common.queries.reference import Reference


def reference(query: Reference, rows: Rows) -> NDArray[Any]:
    inputs, whole = rows.dataset.inputs, query.picture == "whole"
    samples = synthetic_samples(range(query.count), whole, inputs.recipe.images, inputs.cache)
    x = feature_matrix(samples, inputs.recipe, inputs.cache, inputs.backbone).astype(float)
    present = ~np.isnan(x)
    filled = np.where(present, x, np.nansum(x, axis=0) / np.maximum(present.sum(axis=0), 1))
    return filled.ravel() / len(rows.dataset.study.roster)
