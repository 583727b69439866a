"""Segmentation, and the features of margin and shape, on synthetic masses."""

import cv2
import numpy as np
import pytest
from scipy.optimize import minimize
from skimage.measure import regionprops

from mammofed.client.features.families import MEASURED
from mammofed.client.features.scene import Scene
from mammofed.client.imaging import margin, segmentation, shape
from mammofed.client.imaging.arrays import blur, boundary
from mammofed.client.imaging.picture import Picture
from mammofed.common.settings.columns import COLUMNS
from mammofed.common.settings.features import Features

Y, X = np.indices((128, 128))
RADIUS, ANGLE = np.hypot(X - 70, Y - 58), np.arctan2(Y - 58, X - 70)
DISC = RADIUS < 24
STAR = 16 + 30 * np.abs(np.cos(4 * ANGLE)) ** 6 > RADIUS


def picture(mass, softness=1, lesion=None):
    """A mass on a slope that is as strong as it, with noise."""
    y, x = np.indices(mass.shape)
    noise = blur(np.random.default_rng(0).normal(0, 0.03, mass.shape), 0.8)
    image = 0.2 + 0.2 * (x + y) / sum(mass.shape) + 0.2 * blur(mass, softness) + noise
    return Picture(np.rint(image * 65535).astype(np.uint16), lesion)


def named(family, source, **settings):
    row = MEASURED[family](Scene(source, Features(**settings)))
    return dict(zip(COLUMNS[family], row, strict=True))


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_fuzzy_c_means_minimises_the_objective_over_all_pixels():
    levels = np.random.default_rng(0).normal(np.repeat([60, 110, 190], 400), 15).round().astype(int)
    found = segmentation.fuzzy_c_means(np.arange(256), np.bincount(levels, minlength=256), 3)

    def objective(centres):
        squares = (levels - centres[:, None]) ** 2
        return ((1 / squares / (1 / squares).sum(axis=0)) ** 2 * squares).sum()

    assert found == pytest.approx(minimize(objective, [50.5, 120.5, 200.5]).x, abs=0.01)


@pytest.mark.parametrize("method", ["fcmrg", "otsu", "iris"])
def test_a_mass_is_found_in_a_region_despite_a_marker(method):
    source = picture(DISC)
    source.pixels[110:116, 10:16] = 65535
    assert dice(Scene(source, Features(segment=method)).lesion, DISC) > 0.88


@pytest.mark.parametrize("method", ["fcmrg", "otsu", "iris"])
def test_a_mass_is_found_in_a_whole_breast_despite_a_brighter_muscle(method):
    y, x = np.indices((640, 384))
    mass = np.hypot(x - 180, y - 400) < 20
    pixels = picture(mass).pixels * (np.hypot(x, y - 320) < 310)
    pixels[2 * x + y < 250] = 60000
    assert dice(Scene(Picture(pixels), Features(segment=method)).lesion, mass) > 0.85


def test_region_growing_adds_the_fainter_rim():
    steps = Scene(picture(DISC, softness=6), Features(segment="fcmrg")).steps
    assert (steps["region growing"] >= steps["morphology"]).all()
    assert steps["region growing"].sum() > 1.2 * steps["morphology"].sum()


def test_a_drawn_mask_is_kept_and_a_box_is_traced():
    assert (Scene(picture(DISC, lesion=STAR), Features()).outline == STAR).all()
    box = (abs(X - 70) < 30) & (abs(Y - 58) < 30)
    scene = Scene(picture(DISC, lesion=box), Features())
    assert (scene.area == box).all()
    assert dice(scene.outline, DISC) > 0.93


def test_shape_measures_of_worked_polygons():
    square = np.array([[0, 0], [10, 0], [10, 10], [0, 10]], np.int32)
    notched = np.array([[0, 0], [20, 0], [20, 10], [10, 10], [10, 20], [0, 20]], np.int32)
    for order in (slice(None), slice(None, None, -1)):
        assert shape.fractional_concavity(square[order]) == 0
        assert shape.fractional_concavity(notched[order]) == pytest.approx(10 / 80)
        assert shape.spiculation_index(square[order]) == pytest.approx(1)
    compactness = shape.shape((abs(X - 60) < 20) & (abs(Y - 60) < 20))[0]
    assert compactness == pytest.approx(1 - np.pi / 4)


def test_a_star_scores_above_a_disc_on_every_classic_measure():
    disc, star = shape.shape(DISC), shape.shape(STAR)
    assert disc[:4] == pytest.approx([0, 0.2, 0, 1], abs=0.13)
    assert (star[:4] - disc[:4] > [0.7, 0.9, 0.2, 0.05]).all()


def test_solidity_and_elongation_agree_with_scikit_image():
    mask = (np.hypot((X - 64) / 2, Y - 64) < 25) & (np.hypot(X - 64, Y - 40) > 20)
    [peer] = regionprops(mask.astype(int))
    expected = peer.solidity, 1 - peer.axis_minor_length / peer.axis_major_length
    assert shape.shape(mask)[4:6] == pytest.approx(expected, abs=0.03)


def test_the_fractal_dimension_of_kochs_snowflake():
    points = 200 * np.exp(2j * np.pi * np.arange(3) / 3)
    for _ in range(5):
        thirds = np.array([0, 1 / 3, 0.5 - 1j / 12**0.5, 2 / 3])
        points = (points[:, None] + (np.roll(points, -1) - points)[:, None] * thirds).ravel()
    corners = np.rint(np.column_stack([points.real, points.imag]) + 220).astype(np.int32)
    flake = cv2.fillPoly(np.zeros((440, 440), np.uint8), [corners], 1).view(bool)
    assert shape.fractal_dimension(boundary(flake)) == pytest.approx(
        np.log(4) / np.log(3), abs=0.08
    )


def test_acutance_of_a_step_and_of_a_ramp():
    assert margin.acutance(np.array([[0.8, 0.8, 0.2, 0.2, 0.2]])) == pytest.approx(1)
    assert margin.acutance(np.linspace(0.8, 0.2, 5)[None]) == pytest.approx(0.5)


def test_margin_tells_a_circumscribed_mass_from_an_indistinct_one():
    sharp, soft = named("margin", picture(DISC)), named("margin", picture(DISC, softness=6))
    assert sharp["acutance"] > 1.3 * soft["acutance"]
    assert sharp["sharpness-p50"] > 1.5 * soft["sharpness-p50"]
    assert sharp["coarse-convergence-edge"] > 0.9


def test_spiculation_tells_rays_from_rings():
    halo = ~DISC & (RADIUS < 50)
    rays = named("spiculation", picture(DISC + 0.3 * halo * np.cos(24 * ANGLE)))
    rings = named("spiculation", picture(DISC + 0.3 * halo * np.cos(RADIUS)))
    assert rays["lines2-radial-halo"] > 0.5 > 0.1 > rings["lines2-radial-halo"]
    assert rings["lines2-circling-halo"] > 0.5 > rays["lines2-circling-halo"]
    assert rays["ridges2-bright-radial-halo"] > 0 > rings["ridges2-bright-radial-halo"]


def test_context_recovers_the_planted_contrast():
    found = named("context", picture(DISC))
    assert found["mean-core"] - found["mean-surround"] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("family", ["margin", "spiculation", "context"])
def test_a_quarter_turn_changes_little(family):
    source = picture(STAR, lesion=STAR)
    turned = Picture(np.rot90(source.pixels).copy(), np.rot90(STAR).copy())
    assert named(family, turned) == pytest.approx(named(family, source), abs=0.03)
