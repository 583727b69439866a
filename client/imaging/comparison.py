"""Differences between two pictures of one patient, from a short signature of each."""

import cv2
import numpy as np

from mammofed.client.imaging.arrays import Grey, Mask, Row, histogram
from mammofed.client.imaging.shape import shape

_BINS = 128
_GRID = (12, 16)  # across and down: coarse enough to need no registration


def signature(image: Grey, tissue: Mask, outline: Mask | None) -> Row:
    """Five scalars, the cumulative histogram, and a coarse map that is NaN over air."""
    compactness, size = (np.nan, np.nan) if outline is None else shape(outline)[[0, -1]]
    values = image[tissue]
    cumulative = histogram(image, tissue, _BINS).cumsum() / len(values)
    total, share = (
        cv2.resize(x.astype(np.float32), _GRID, interpolation=cv2.INTER_AREA)
        for x in (image * tissue, tissue)
    )
    coarse = np.where(share > 0.9, total / np.maximum(share, 0.9) - values.mean(), np.nan)
    scalars = values.mean(), values.std(), np.log(tissue.mean()), size, compactness
    return np.concatenate([scalars, cumulative, coarse.ravel()])


def changes(own: Row, other: Row) -> Row:
    """This picture minus the other: in levels, histogram, area, local brightness and mass."""
    scalars, gap, local = np.split(own.astype(np.float64) - other, [5, 5 + _BINS])
    mean, deviation, tissue, size, compactness = scalars
    local = local[np.isfinite(local)]
    excess = (local.max(), np.abs(local).mean()) if len(local) else (np.nan, np.nan)
    gap = np.abs(gap)
    return np.array([mean, deviation, gap.max(), gap.mean(), tissue, *excess, size, compactness])
