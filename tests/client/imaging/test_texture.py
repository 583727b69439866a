from itertools import groupby

import mahotas
import numpy as np
import pytest
import pywt
from scipy import ndimage, stats
from skimage.feature import graycomatrix, local_binary_pattern

from mammofed.client.imaging import intensity, patterns, texture, wavelets
from mammofed.client.imaging.texture import DIRECTIONS, OUTSIDE

NOISE = np.random.default_rng(0).random((60, 47))
IMAGE = ndimage.gaussian_filter(NOISE, 1).astype(np.float32)
EVERYWHERE = np.ones(IMAGE.shape, bool)
OVAL = np.hypot(*(np.indices(IMAGE.shape) - [[[30]], [[20]]])) < 17


def mahotas_haralick(levels, **options):
    return mahotas.features.haralick(
        levels, return_mean=True, use_x_minus_y_variance=True, **options
    )


def test_the_reviews_worked_matrix():
    rows = [[0, 0, 0, 1, 2], [1, 1, 0, 1, 1], [2, 2, 1, 0, 0], [1, 1, 0, 2, 0], [0, 0, 1, 0, 1]]
    counts = texture.cooccurrence(np.array(rows, np.uint8), 3, 1, 1)
    # The review puts the neighbour's level in the row.
    assert counts.T.tolist() == [[4, 2, 1], [2, 3, 2], [0, 2, 0]]


def test_matrices_agree_with_scikit_image():
    levels = texture.quantise(IMAGE, EVERYWHERE)
    expected = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 32)[:, :, 0]
    for number, step in enumerate(DIRECTIONS):
        assert (texture.cooccurrence(levels, 32, *step) == expected[:, :, number]).all()


def test_haralick_agrees_with_mahotas():
    levels = texture.quantise(IMAGE, EVERYWHERE)
    assert texture.haralick(levels)[:13] == pytest.approx(mahotas_haralick(levels))


def test_haralick_counts_only_pairs_inside_the_area():
    levels = texture.quantise(IMAGE, OVAL).clip(min=1)
    expected = mahotas_haralick(levels * OVAL, ignore_zeros=True)
    assert texture.haralick(levels)[:13] == pytest.approx(expected)


def test_maximal_correlation_follows_haralicks_definition():
    levels = (IMAGE.argsort(axis=None).argsort().reshape(IMAGE.shape) * 6 // IMAGE.size).astype(
        "u1"
    )
    roots = []
    for p in graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 6, True, True)[:, :, 0].T:
        q = np.einsum("ik,jk,i,k->ij", p, p, 1 / p.sum(axis=1), 1 / p.sum(axis=0))
        roots.append(np.sqrt(np.sort(np.linalg.eigvals(q).real)[-2]))
    assert texture.haralick(levels, 6)[13] == pytest.approx(np.mean(roots))


def test_levels_ignore_exposure_and_gain():
    changed = texture.quantise(0.2 + IMAGE / 2, OVAL) != texture.quantise(IMAGE, OVAL)
    assert changed.mean() < 0.002


@pytest.mark.parametrize("shape", [(9, 14), (1, 5), (5, 1), (2, 2)])
def test_runs_agree_with_walking_each_line(shape):
    levels = np.random.default_rng(1).choice([0, 0, 1, 1, OUTSIDE], shape).astype(np.uint8)
    offsets = range(-shape[0], shape[1])
    lines = [levels, map(levels.diagonal, offsets), levels.T, map(levels[::-1].diagonal, offsets)]
    for step, direction in zip(DIRECTIONS, lines, strict=True):
        walked = [(v, len(list(run))) for line in direction for v, run in groupby(line)]
        found = zip(*texture.runs(levels, *step), strict=True)
        assert sorted(found) == sorted(run for run in walked if run[0] != OUTSIDE)


def test_run_features_of_a_worked_case():
    # Along the rows there are two runs of 3. Each other direction has six runs of 1.
    found = texture.galloway(np.array([[0, 0, 0], [1, 1, 1]], np.uint8))
    assert found == pytest.approx([(1 / 9 + 3) / 4, np.log((9 + 3) / 4), 0.5, 1, (1 / 3 + 3) / 4])


def test_lbp_glcm_agrees_with_scikit_image_and_mahotas():
    pixels = np.rint(NOISE * 65535).astype(np.uint16)
    expected = local_binary_pattern(pixels, 8, 1, "uniform").astype(np.uint8)[1:-1, 1:-1]
    image, inner = pixels / np.float32(65535), np.pad(np.ones(expected.shape, bool), 1)
    assert (patterns.binary_patterns(image)[1:-1, 1:-1] == expected).all()
    assert patterns.lbp_glcm(image, inner)[:13] == pytest.approx(mahotas_haralick(expected))


@pytest.mark.parametrize("level", [0.1, 0.37, 1])
def test_a_flat_patch_has_one_code_whatever_its_level(level):
    flat = np.full((9, 9), level, np.float32)
    assert (patterns.binary_patterns(flat) == 8).all()
    assert (patterns.phase_codes(flat) == 0).all()


def test_phase_kernels_are_the_four_frequencies_decorrelated():
    kernels = np.reshape(patterns._phase_kernels(), (8, 5, 5))
    used = (np.abs(np.fft.fft2(kernels)) > 1e-4).any(axis=0)
    assert set(map(tuple, np.argwhere(used))) == {(a, b) for a in (0, 1, 4) for b in (0, 1, 4)} - {
        (0, 0)
    }
    places = np.argwhere(np.ones((5, 5)))
    model = 0.9 ** np.linalg.norm(places - places[:, None], axis=2)
    covariance = kernels.reshape(8, 25) @ model @ kernels.reshape(8, 25).T
    deviations = np.sqrt(covariance.diagonal())
    assert covariance / np.outer(deviations, deviations) == pytest.approx(np.eye(8), abs=0.01)


def test_lpq_is_the_histogram_of_signs():
    signs = [ndimage.correlate(NOISE, k, mode="mirror") > 1e-6 for k in patterns._phase_kernels()]
    counts = np.bincount(np.packbits(signs, axis=0)[0][OVAL], minlength=256)
    found = patterns.lpq(NOISE.astype(np.float32), OVAL)
    assert found**2 / 256 * OVAL.sum() == pytest.approx(counts, abs=1e-3)


def test_wavelet_deviations_agree_with_pywavelets():
    levels = pywt.wavedec2(IMAGE, "db2", level=3)[:0:-1]
    expected = [[np.log(np.sqrt(np.mean(band**2))) for band in level] for level in levels]
    found = wavelets.multiresolution(IMAGE, EVERYWHERE).reshape(4, 2, 3)
    assert found[:3, 0] == pytest.approx(np.array(expected), abs=1e-3)


def test_intensity_agrees_with_scipy():
    values = IMAGE[OVAL].astype(float)
    bits = stats.entropy(np.unique(np.rint(values * 255), return_counts=True)[1], base=2)
    moments = np.log(values.std()), stats.skew(values), np.log(stats.kurtosis(values, fisher=False))
    expected = [values.mean(), *moments, bits, *np.percentile(values, [5, 50, 95])]
    assert intensity.intensity(IMAGE, OVAL) == pytest.approx(expected)
