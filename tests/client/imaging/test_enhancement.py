import numpy as np
import pytest
from scipy import integrate, ndimage, stats
from skimage import exposure, filters
from sklearn.mixture import GaussianMixture

from mammofed.client.imaging import denoising, equalisation, iris, wavelets, windowing
from mammofed.client.imaging.arrays import blur, histogram, window

RANDOM = np.random.default_rng(0)
Y, X = np.indices((96, 96))
EVERYWHERE = np.ones(X.shape, bool)
CLEAN = (0.3 + 0.3 * blur(np.hypot(X - 40, Y - 50) < 20, 1.5) + 0.05 * np.sin(X / 7)).astype("f4")
NOISY = (CLEAN + 0.03 * RANDOM.standard_normal(X.shape)).astype(np.float32)
SKEWED = np.bincount((40 + 180 * RANDOM.beta(2, 6, 9000)).astype(int), minlength=256)
SMALL = np.pad([1, 6, 3, 1, 1, 4], (0, 250))


def brightness_error(table):
    return abs(SKEWED @ (table - np.arange(256))) / SKEWED.sum()


def test_plain_equalisation_agrees_with_scikit_image():
    levels = np.rint(NOISY * 255).astype(np.uint8)
    found = equalisation.equalised(equalisation.plain, levels / np.float32(255), EVERYWHERE)
    expected = levels.min() + np.ptp(levels) * exposure.equalize_hist(levels)
    assert found * 255 == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        # The mean level is 2.4 and the median 2, so both cut after level 2.
        ("bi_histogram", [2 / 10, 14 / 10, 2, 3 + 2 / 6, 3 + 4 / 6, 5]),
        ("dualistic", [2 / 10, 14 / 10, 2, 3 + 2 / 6, 3 + 4 / 6, 5]),
        # The halves are clipped to 1, 10/3, 3 and to 1, 1, 2.
        ("clipped_bi_histogram", [3 / 11, 13 / 11, 2, 3.5, 4, 5]),
        # The parts are levels 0-1, 2, 3-4 and 5. The first is clipped to 1, 3.5.
        ("median_mean", [1 / 4.5, 1, 2, 3.5, 4, 5]),
        # The parts end at 1, 2, 4 and 5, and the upper half is stretched over 2 to 255.
        ("quadrant_plateau", [1 / 4.5, 1, 2, 2 + 253 / 3, 2 + 506 / 3, 255]),
    ],
)
def test_worked_tables(method, expected):
    assert getattr(equalisation, method)(SMALL)[:6] == pytest.approx(expected)


def test_the_dualistic_cut_is_the_median_and_not_the_mean():
    median = int(np.median(np.repeat(np.arange(256), SKEWED)))
    assert equalisation.dualistic(SKEWED)[median] == median
    assert equalisation.bi_histogram(SKEWED)[median] != median


def test_searches_keep_the_brightness_best():
    others = equalisation.plain, equalisation.bi_histogram, equalisation.dualistic
    best = brightness_error(equalisation.minimum_brightness_error(SKEWED))
    assert best < min(brightness_error(method(SKEWED)) for method in others)
    stretch = equalisation.golden_section(SKEWED)
    assert brightness_error(stretch) < 0.1
    assert (stretch.min(), stretch.max()) == (0, 255)


def test_clahe_resembles_scikit_images():
    found = equalisation.clahe(NOISY, EVERYWHERE)
    expected = exposure.equalize_adapthist(NOISY, 32, clip_limit=2 / 256)
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.97
    assert found[:20].std() > 1.5 * NOISY[:20].std()


def test_windows_agree_with_scikit_image():
    assert window(NOISY, 0.3, 0.5) == pytest.approx(
        exposure.rescale_intensity(NOISY, (0.3, 0.5)), abs=1e-6
    )
    assert (windowing.histogram_window(NOISY, EVERYWHERE) == 0).mean() == pytest.approx(0.25, 0.01)


def test_the_mixture_agrees_with_scikit_learn():
    means = np.repeat([0.2, 0.45, 0.75], [4608, 3072, 1536])
    image = np.random.default_rng(1).normal(means, 0.05).reshape(X.shape).astype(np.float32)
    peer = GaussianMixture(3, random_state=0, tol=1e-6).fit(image.reshape(-1, 1))
    found, deviations = windowing.gaussian_mixture(histogram(image, EVERYWHERE, 256), 3)
    assert found == pytest.approx(np.sort(peer.means_.ravel()), abs=0.003)
    assert deviations == pytest.approx([0.05] * 3, abs=0.004)
    shown = windowing.mixture_window(image, EVERYWHERE)
    assert shown == pytest.approx(window(image, 0.2, 0.875), abs=0.02)


def test_low_pass_and_unsharp_agree_with_scipy_and_scikit_image():
    expected = ndimage.gaussian_filter(NOISY, 1, mode="mirror")
    assert denoising.low_pass(NOISY, EVERYWHERE) == pytest.approx(expected, abs=1e-5)
    inner = np.s_[12:-12, 12:-12]
    expected = filters.unsharp_mask(NOISY, 3, 1, preserve_range=True)[inner]
    assert windowing.unsharp(NOISY, EVERYWHERE)[inner] == pytest.approx(expected, abs=1e-5)


def test_peripheral_equalisation_flattens_the_rim_and_spares_the_chest_wall():
    depth = 80 - np.hypot(X, Y - 48)
    breast = (depth > 0) & (X > 3)
    image = (0.6 * np.sqrt((depth / 25).clip(0, 1)) * breast).astype(np.float32)
    found = windowing.peripheral(image, breast)
    assert found[breast].std() < image[breast].std() / 4
    assert found[48, 4:40] == pytest.approx(0.6, abs=0.005)


def test_peripheral_equalisation_leaves_no_seam_around_a_dense_interior():
    depth = 80 - np.hypot(X, Y - 48)
    image = (depth / 100).clip(0).astype(np.float32)
    assert np.abs(np.diff(windowing.peripheral(image, depth > 0)[48, :75])).max() < 0.02


def test_trex_trades_coarse_contrast_for_detail():
    found = windowing.trex(NOISY, EVERYWHERE)
    assert np.ptp(blur(found, 8)) < 0.9 * np.ptp(blur(NOISY, 8))
    assert np.diff(found).std() > 1.8 * np.diff(NOISY).std()


@pytest.mark.parametrize("method", [denoising.wiener, denoising.bayesian_wavelet])
def test_denoisers_remove_most_noise_and_spare_a_clean_image(method):
    assert denoising.noise_level(NOISY, EVERYWHERE) == pytest.approx(0.03, rel=0.05)
    assert (method(NOISY, EVERYWHERE) - CLEAN).std() < 0.01
    assert (method(CLEAN, EVERYWHERE) - CLEAN).std() < 0.001


def test_the_posterior_mean_agrees_with_integration_under_a_laplace_prior():
    random = np.random.default_rng(2)
    observed = np.append(random.laplace(0, 1.5, 200_000) + random.normal(size=200_000), [0.5, 2, 6])
    x = np.linspace(-20, 20, 4001)
    density = stats.norm.pdf(observed[-3:, None] - x) * stats.laplace.pdf(x, 0, 1.5)
    expected = integrate.trapezoid(density * x) / integrate.trapezoid(density)
    assert denoising.posterior_mean(observed, 1)[-3:] == pytest.approx(expected, abs=0.03)


def test_band_weights_are_recovered_from_their_effect():
    assert wavelets.calcifications(NOISY, EVERYWHERE, [1, 1]) == pytest.approx(NOISY)
    added = wavelets.calcifications(NOISY, EVERYWHERE, [1.5, 4, 0]) - NOISY
    found = wavelets.learn_weights(NOISY, EVERYWHERE, added, 3)
    assert found == pytest.approx([0.5, 3, -1], abs=1e-3)


def test_specks_stand_out_more_after_enhancement():
    specks = (X % 24 == 12) & (Y % 24 == 12)
    image = (0.4 + 0.1 * np.sin(X / 9) + (NOISY - CLEAN) / 6 + 0.4 * blur(specks, 1)).astype("f4")

    def contrast(x):
        return (x[specks].mean() - x.mean()) / x.std()

    assert contrast(wavelets.calcifications(image, EVERYWHERE, [2, 3, 1.5])) > 1.5 * contrast(image)
    assert contrast(wavelets.calcifications_learned(image, EVERYWHERE)) > 1.5 * contrast(image)


@pytest.mark.parametrize("contrast", [0.5, 0.01])
def test_the_iris_filter_peaks_on_a_round_opacity_however_faint(contrast):
    bump = (0.4 + contrast * np.exp(-((X - 60) ** 2 + (Y - 30) ** 2) / 200)).astype(np.float32)
    assert iris.convergence(bump, EVERYWHERE, 4, 12)[30, 60] > 0.98
    assert iris.convergence(1 - bump, EVERYWHERE, 4, 12)[30, 60] < -0.95
    assert iris.candidates(bump, EVERYWHERE, np.float32(1), 24)[0] == pytest.approx((60, 30), abs=2)


def test_the_iris_filter_ignores_a_slope():
    assert iris.iris((X / 96).astype(np.float32), EVERYWHERE, 24)[30:66, 30:66].max() < 0.01
