import csv
import io
import json

import numpy as np
import pytest
from mammograms import phantom, seen, write_dicom, write_image
from PIL import Image
from typer.testing import CliRunner

from mammofed.client.cli.check import app
from mammofed.common.errors import UserError
from support import command, write_regions


def check(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def data(tmp_path):
    for seed, name in enumerate(["a/CC.dcm", "b/CC.dcm", "b/MLO.dcm"]):
        write_dicom(tmp_path / "data" / name, phantom(seed), PatientID=name[0], Manufacturer="Acme")
    (tmp_path / "data/labels.csv").write_text(
        "path,label,x,y,width,height\na/CC.dcm,malignant,40,100,24,20\nb/CC.dcm,benign\n"
        "b/MLO.dcm,\ngone\x1b[2J.dcm,normal"
    )
    return tmp_path / "data"


def test_counts_and_what_was_set_aside(data):
    facts = json.loads(check(data, "--json"))
    assert (facts["patients"], facts["images"], facts["scanners"]) == (2, 3, {"Acme": 3})
    assert facts["labels"] == {"benign": 1, "malignant": 1}
    assert [set(entry) for entry in facts["skipped"]] == [{"path", "reason"}]
    text = check(data)
    assert "3 usable images of 2 patients" in text
    assert "gone\\x1b[2J.dcm: There is no such file" in text


def test_previews_are_the_models_input_and_sheets_show_the_boxes(data, tmp_path):
    out = tmp_path / "out"
    check(data, "--previews", out, "--sheets", tmp_path / "sheets")
    names = sorted(file.relative_to(out).as_posix() for file in out.rglob("*.png"))
    assert names == ["MLO.png", "a/CC.png", "b/CC.png"]
    assert np.array_equal(np.asarray(Image.open(out / "MLO.png")) / 65535, seen(data / "b/MLO.dcm"))
    sheet = np.asarray(Image.open(tmp_path / "sheets/contact-sheet-001.png")).astype(int)
    rows, columns = np.nonzero(sheet[..., 0] - sheet[..., 1] > 100)
    boxed = sheet[rows.min() + 2 : rows.max() - 1, columns.min() + 2 : columns.max() - 1]
    assert boxed.min() > 170


def test_previews_stay_in_their_folder_and_never_replace_a_source(data, tmp_path):
    write_image(tmp_path / "CC.png", phantom(7))
    (data / "labels.csv").write_text("path\n../CC.png\na/CC.dcm")
    before = (tmp_path / "CC.png").read_bytes()
    check(data, "--previews", tmp_path / "out")
    assert (tmp_path / "out/CC.png").exists()
    for folder in (tmp_path, data / "previews"):
        with pytest.raises(UserError, match="among the images"):
            check(data, "--previews", folder)
    assert (tmp_path / "CC.png").read_bytes() == before


def test_labels_need_patients_but_a_bare_folder_does_not(tmp_path):
    for seed in range(25):
        write_image(tmp_path / f"{seed}.png", phantom(seed, (32, 32)))
    assert json.loads(check(tmp_path, "--json"))["images"] == 25
    for column, value, message in (("other", "", "no patient_id"), ("patient_id", "X", "'X'")):
        rows = [f"{seed}.png,benign,{value}" for seed in range(25)]
        (tmp_path / "labels.csv").write_text("\n".join([f"path,label,{column}", *rows]))
        with pytest.raises(UserError, match=message):
            check(tmp_path)


def test_predict_scores_every_readable_row_even_a_duplicate(tmp_path):
    data = write_regions(tmp_path / "data", patients=90)
    (tmp_path / "study.toml").write_text('model = "lda"\nfeatures.extract = ["glcm"]')
    study = ("--study", tmp_path / "study.toml", "--out", tmp_path / "out")
    assert command("mammofed", "simulate", data, *study).returncode == 0
    (data / "=copy.png").write_bytes((data / "patient-0-CC.png").read_bytes())
    (data / "new.csv").write_text("path,patient_id\npatient-0-CC.png,a\n=copy.png,b\ngone.png,c")
    done = command("mammofed-site", "predict", tmp_path / "out/model", data / "new.csv")
    first, second = csv.DictReader(io.StringIO(done.stdout))
    assert (first["path"], second["path"]) == ("patient-0-CC.png", "'=copy.png")
    assert float(first["score"]) == pytest.approx(float(second["score"]))
    assert "gone.png" in done.stderr
    assert "duplicate" not in done.stderr
