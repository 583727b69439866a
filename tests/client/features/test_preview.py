import numpy as np
import pytest
from PIL import Image

from mammofed.client.features.preview import every_method, load_picture, steps, write_sheet
from mammofed.common.errors import UserError
from mammofed.common.settings.features import ENHANCEMENTS, Features
from mammofed.common.settings.images import Images
from support import command


@pytest.fixture
def image(regions):
    return regions / "patient-1-CC.png"


def test_the_command_draws_a_studys_steps_and_may_be_run_again(image, tmp_path):
    study, out = tmp_path / "study.toml", tmp_path / "steps.png"
    study.write_text('[features]\nenhance = ["wiener"]\nsegment = "fcmrg"')
    assert (
        command("mammofed-site", "preview", image, "--out", out, "--study", study).returncode == 0
    )
    sheet = np.array(Image.open(out))
    outlined = [(panel == (255, 220, 0)).all(axis=2).any() for panel in np.split(sheet, 6, axis=1)]
    assert outlined == [False, False, True, True, True, True]
    flags = "--enhance", "clahe", "--box", 14, 14, 20, 20
    assert command("mammofed-site", "preview", image, "--out", out, *flags).returncode == 0
    assert Image.open(out).width == sheet.shape[1] * 4 // 6


def test_captions_name_each_step(image):
    picture = load_picture(image, None, Images())
    chain = steps(picture, Features(enhance=["low-pass", "trex"], segment="otsu"))
    assert [panel.caption for panel in chain] == [
        *("prepared", "+ low-pass", "+ trex (approximation)"),
        *("otsu: threshold", "otsu: morphology", "outline for margin"),
    ]
    shown = {panel.caption.split()[0] for panel in every_method(picture, Features())}
    assert shown >= {*ENHANCEMENTS, "fcmrg:", "otsu:", "iris:"}


def test_a_preview_never_replaces_another_file(image, tmp_path):
    victim = tmp_path / "scan.png"
    victim.write_bytes(image.read_bytes())
    with pytest.raises(UserError, match="no earlier preview"):
        write_sheet(steps(load_picture(victim, None, Images()), Features()), victim)
    assert victim.read_bytes() == image.read_bytes()


def test_bad_input_is_named(image, tmp_path):
    (tmp_path / "notes.png").write_text("not an image")
    with pytest.raises(UserError, match="There is no file"):
        load_picture(tmp_path, None, Images())
    with pytest.raises(UserError, match="cannot be shown"):
        load_picture(tmp_path / "notes.png", None, Images())
    for box in ((900, 900, 10, 10), (10, 10, 0, -4)):
        with pytest.raises(UserError, match="box"):
            load_picture(image, box, Images())
