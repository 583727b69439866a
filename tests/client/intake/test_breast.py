import cv2
import numpy as np
import pytest
from mammograms import phantom, seen, write_image

X = phantom(shape=(512, 384))


def test_labels_and_film_edges_are_masked_out(tmp_path):
    marked = X.copy()
    marked[20:70, 240:300] = 3500
    marked[:, -10:] = marked[:6] = 4095
    letters = cv2.putText(np.zeros(X.shape, np.uint8), "LMLO", (200, 490), 0, 1, 255, 3)
    marked[letters > 0] = 4095
    plain = seen(write_image(tmp_path / "plain.png", X))
    assert seen(write_image(tmp_path / "marked.png", marked)) == pytest.approx(plain, abs=0.01)


def test_the_breast_is_whole_and_faces_right_whatever_the_air(tmp_path):
    plain = seen(write_image(tmp_path / "plain.png", X))
    assert plain[100:-100, 0].min() > 0.2
    assert plain[0].max() == plain[-1].max() == plain[:, -1].max() == 0
    assert np.mean(plain > 0.1) > 0.68  # half an ellipse fills 0.785 of its own box
    assert seen(write_image(tmp_path / "mirror.png", X[:, ::-1])) == pytest.approx(plain, abs=1e-3)
    fog = X + np.random.default_rng(0).normal(300, 15, X.shape).astype(np.uint16)
    assert np.abs(seen(write_image(tmp_path / "fog.png", fog)) - plain).mean() < 0.02


def test_a_blacked_out_name_is_not_taken_for_the_level_of_air(tmp_path):
    film = X + 500
    film[200:300, 330:370], film[20:60, 300:360] = 0, 4000
    plain = seen(write_image(tmp_path / "plain.png", X))
    assert np.abs(seen(write_image(tmp_path / "film.png", film)) - plain).mean() < 0.01


@pytest.mark.parametrize("shape", [(64, 64), (96, 64), (128, 128), (256, 256), (1600, 1200)])
def test_a_whole_breast_is_known_at_any_size(tmp_path, shape):
    assert seen(write_image(tmp_path / "a.png", phantom(shape=shape))).shape == (640, 384)


def test_a_ready_cut_region_keeps_every_pixel(tmp_path):
    blob = 3000 * np.exp(-((np.indices((128, 128)) - 64) ** 2).sum(axis=0) / 400)
    for number, cut in enumerate([X[160:288, 40:168], X[60:188, 100:228], blob.astype(np.uint16)]):
        expected = (cut - cut.min()) / np.ptp(cut)
        assert seen(write_image(tmp_path / f"{number}.png", cut)) == pytest.approx(
            expected, abs=1e-4
        )
    assert seen(write_image(tmp_path / "a.png", X), content="region").shape == (128, 128)


def test_the_pectoral_muscle_is_removed_on_request_and_only_if_it_is_there(tmp_path):
    y, x = np.indices(X.shape)
    oblique = np.maximum(X, 800 * ((x < 200) & (y < 256))).astype(np.uint16)
    write_image(tmp_path / "without.png", oblique)
    write_image(tmp_path / "with.png", oblique + np.uint16(900) * (x / 130 + y / 230 < 1))

    def removed(name):
        (tmp_path / "labels.csv").write_text(f"path,view\n{name},MLO")
        kept, cut = (seen(tmp_path / "labels.csv", pectoral=how) for how in ("keep", "remove"))
        return kept, kept != cut

    kept, gone = removed("with.png")
    muscle = (kept > 0.65) & (np.indices(kept.shape)[0] < 200)
    assert (gone & muscle).sum() > 0.9 * muscle.sum()
    assert gone.mean() == pytest.approx(130 * 230 / 2 / (265 * 480), rel=0.15)
    assert not removed("without.png")[1].any()
