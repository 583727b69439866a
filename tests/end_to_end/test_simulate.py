import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

from mammofed.client.intake.cache import Cache
from mammofed.client.predict import write_scores
from mammofed.client.splits import draw
from mammofed.common.settings import load_settings
from mammofed.common.storage import cache_folder
from mammofed.server.results import write_result
from mammofed.server.simulation.simulate import simulate
from support import command, write_regions

FIGURES = {"auc", "auc_ci", "ap", "sensitivity", "specificity", "f1", "accuracy"}


def auc_of(scores, data, is_test):
    score = {row["path"]: float(row["score"]) for row in csv.DictReader(io.StringIO(scores))}
    rows = list(filter(is_test, csv.DictReader(io.StringIO((data / "labels.csv").read_text()))))
    return roc_auc_score(
        [r["label"] == "malignant" for r in rows], [score[r["path"]] for r in rows]
    )


@pytest.mark.parametrize("model", ["deep-logistic", "lda", "resnet18"])
def test_a_model_learns_repeats_itself_and_predicts_as_reported(
    model, regions, tiny_backbone, tmp_path
):
    settings = load_settings(
        model=model,
        backbone=tiny_backbone,
        images={"region_size": 48},
        training={"rounds": 8, "batch_size": 8, "learning_rate": 0.005},
    )
    for out in "ab":
        write_result(simulate([regions], settings), tmp_path / out)
    for file in ("metrics.json", "model/model.json", "model/model.safetensors"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()
    reported = json.loads((tmp_path / "a/metrics.json").read_text())["federated"]["auc"]
    write_scores(tmp_path / "a/model", regions, Cache(cache_folder()), scores := io.StringIO())
    found = auc_of(scores.getvalue(), regions, lambda r: draw("test", 0, r["patient_id"]) < 0.2)
    assert reported > 0.85 and found == pytest.approx(reported, abs=0.003)


def test_the_result_folder_follows_the_contract(regions, tmp_path):
    data = shutil.copytree(regions, tmp_path / "data")
    (data / "patient-3-CC.png").write_text("not an image")
    out = tmp_path / "out"
    done = command("mammofed", "simulate", data, "--model", "lda", "--compare", "--out", out)
    assert done.returncode == 0 and "Set aside patient-3-CC.png" in done.stderr
    found = json.loads((out / "metrics.json").read_text())
    assert all(found[key].keys() >= FIGURES for key in ("federated", "pooled", "single_site"))
    assert found["federated"]["auc"] == pytest.approx(found["pooled"]["auc"])
    assert found["privacy"] is None
    assert load_settings(out / "study.toml").model == "lda"
    assert not any(b"patient-" in f.read_bytes() for f in out.rglob("*") if f.is_file())

    before = (out / "metrics.json").read_bytes()
    again = command("mammofed", "simulate", data, "--seed", 1, "--out", out)
    assert "already holds a result" in again.stderr
    assert (out / "metrics.json").read_bytes() == before


def test_density_has_four_classes(regions, tmp_path):
    write_result(simulate([regions], load_settings(model="lda", task="density")), tmp_path)
    assert len(json.loads((tmp_path / "metrics.json").read_text())["cohort"]["test"]["images"]) == 4


@pytest.mark.parametrize(
    ("patients", "label", "flags", "message"),
    [
        (0, "malignant", [], "There is no folder"),
        (60, "malignant", ["--model", "resnet81"], "Unknown model 'resnet81'"),
        (60, "malignant", ["--task", "cancer"], "task cannot be 'cancer'"),
        (60, "maybe", [], "'maybe'"),
        (60, "benign", [], "Too few patients for the malignancy task"),
        (60, "benign", ["--epsilon", "3"], "Too few patients for the malignancy task"),
        (8, "malignant", [], "Too few patients"),
    ],
)
def test_a_mistake_gets_one_sentence(tmp_path, patients, label, flags, message):
    data, out = tmp_path / "data", tmp_path / "out"
    if patients:
        table = write_regions(data, patients) / "labels.csv"
        table.write_text(table.read_text().replace("malignant", label))
    done = command("mammofed", "simulate", data, "--out", out, "--model", "lda", *flags)
    assert done.returncode == 1 and message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr and not out.exists()


def test_help_and_classical_models_do_not_load_torch(regions, tmp_path):
    script = (
        "import sys; from mammofed.server.cli import app; import mammofed.client.cli;"
        "assert 'numpy' not in sys.modules; app(sys.argv[1:], standalone_mode=False);"
        "assert 'torch' not in sys.modules"
    )
    arguments = ["simulate", regions, "--model", "lda", "--out", tmp_path]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0


def test_the_default_model_on_cbis_masses(real_data, tmp_path):
    data = real_data / "cbis-mass-crops"
    done = command("mammofed", "simulate", data, "--sites", 4, "--compare", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "metrics.json").read_text())
    assert found["federated"]["auc"] >= 0.79
    assert found["federated"]["auc"] == pytest.approx(found["pooled"]["auc"], abs=0.005)
    scores = command("mammofed-site", "predict", tmp_path / "model", data).stdout
    predicted = auc_of(scores, data, lambda row: row["split"] == "test")
    assert predicted == pytest.approx(found["federated"]["auc"], abs=0.003)
