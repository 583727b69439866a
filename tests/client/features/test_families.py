"""Every method on every kind of picture, the degenerate ones included."""

import numpy as np
import pytest

from mammofed.client.features.families import MEASURED, SIGNATURE
from mammofed.client.features.pairs import COMPARISONS
from mammofed.client.features.scene import Scene
from mammofed.client.imaging.arrays import blur
from mammofed.client.imaging.augmentation import copies
from mammofed.client.imaging.comparison import changes
from mammofed.client.imaging.picture import Picture
from mammofed.common.settings.columns import COLUMNS
from mammofed.common.settings.features import (
    AUGMENTATIONS,
    ENHANCEMENTS,
    NETWORK_FAMILIES,
    SEGMENTATIONS,
    Features,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def pictures():
    random = np.random.default_rng(0)
    y, x = np.indices((64, 64))
    tissue = (blur(random.random((160, 96)), 2) * 65535).astype(np.uint16)
    region = tissue[:64, :64] + (np.hypot(x - 30, y - 34) < 12) * np.uint16(9000)
    breast = tissue * (np.hypot(*np.indices(tissue.shape) - np.array([[[80]], [[0]]])) < 75)
    return {
        "region": Picture(region),
        "breast": Picture(breast),
        "smallest": Picture(region[16:48, 16:48].copy()),
        "narrow": Picture(np.tile(tissue[:, :32], (12, 1))),
        "black": Picture(0 * region),
        "black breast": Picture(0 * breast),
        "white": Picture(0 * region + 65535),
        "two levels": Picture(((x > 30) * 65535).astype(np.uint16)),
        "one lit pixel": Picture(region * ((x == 9) & (y == 9))),
        "one lit line": Picture(region * (x == 9)),
        "noise": Picture(random.integers(0, 65536, (64, 64), np.uint16)),
        "empty mask": Picture(region, x < 0),
        "full mask": Picture(region, x >= 0),
        "pixel mask": Picture(region, (x == 0) & (y == 0)),
        "line mask": Picture(region, x == y),
        "scattered mask": Picture(region, (x % 4 == 0) & (y % 4 == 0)),
        "far corners mask": Picture(region, (x + y < 6) | (x + y > 120)),
        "mask in the air": Picture(region * (x > 30), x < 20),
    }


PICTURES = pictures()


def test_every_named_family_is_computed_somewhere():
    computed = {*MEASURED, *COMPARISONS, *NETWORK_FAMILIES, "reader-score"}
    assert computed - {SIGNATURE} == set(COLUMNS)


@pytest.mark.parametrize("kind", PICTURES)
def test_every_filter_gives_a_picture_and_leaves_the_air(kind):
    for name in ENHANCEMENTS:
        scene = Scene(PICTURES[kind], Features(enhance=[name]))
        image = scene.image
        assert (image.shape, image.dtype) == (scene.tissue.shape, np.float32), name
        assert 0 <= image.min() <= image.max() <= 1, name
        assert not image[~scene.tissue].any(), name
        if kind == "breast":
            assert np.abs(image - scene.stages[0]).max() > 1e-4, name


@pytest.mark.parametrize("kind", PICTURES)
def test_every_family_gives_a_bounded_row_after_every_segmentation(kind):
    for method in SEGMENTATIONS:
        scene = Scene(PICTURES[kind], Features(segment=method))
        rows = {family: measure(scene) for family, measure in MEASURED.items()}
        signature = rows.pop(SIGNATURE)
        assert not np.nan_to_num(changes(signature, signature)).any()
        for family, row in rows.items():
            assert row.shape == (len(COLUMNS[family]),), family
            assert not (np.abs(row) > 2000).any(), (method, family)
            assert kind not in ("region", "breast") or np.isfinite(row).all(), (method, family)


def test_a_failed_segmentation_measures_all_tissue_and_has_no_shape():
    scene = Scene(PICTURES["white"], Features(segment="fcmrg"))
    assert scene.lesion is None
    assert scene.area.all()
    assert np.isfinite(MEASURED["glcm"](scene)).all()
    assert np.isnan(MEASURED["shape"](scene)).all()


def test_air_takes_no_part_in_texture():
    breast = PICTURES["breast"].pixels
    wider = Picture(np.pad(breast, ((0, 0), (0, 300))))
    for family in ("glcm", "glrlm", "lbp-glcm", "lpq", "intensity"):
        expected = MEASURED[family](Scene(Picture(breast), Features()))
        assert MEASURED[family](Scene(wider, Features())) == pytest.approx(expected)


def test_a_mask_moves_with_each_augmented_copy():
    mask = np.zeros((64, 64), bool)
    mask[14:26, 30:48] = True
    made = list(copies(Picture(mask * np.uint16(60000), mask), AUGMENTATIONS))
    assert len({copy.pixels.tobytes() for copy in made}) == 8
    assert (made[1].lesion == mask[::-1]).all()
    assert all(((copy.pixels > 30000) != copy.lesion).sum() < 3 for copy in made)
