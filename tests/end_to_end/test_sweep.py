import csv
import subprocess
import sys
from pathlib import Path

import pytest

from mammofed.common.errors import UserError
from mammofed.server.simulation import api
from support import write_regions

STUDY = "[study.images]\nregion_size = 48\n"


def test_a_killed_sweep_resumes_and_names_stay_text(tmp_path):
    folders = [
        write_regions(tmp_path / name, 40, seed, prefix=f"p{seed}")
        for seed, name in enumerate(["=1+1", "<b>", "third"])
    ]
    file, out = tmp_path / "sweep.toml", tmp_path / "out"
    file.write_text(
        'model = "lda"\nepsilon = ["none", 8]\nseed = [0, 1]\n'
        '[[data]]\nname = "<script>alert(1)</script>"\npath = ["=1+1", "<b>", "third"]\n' + STUDY
    )
    arguments = [Path(sys.executable).with_name("mammofed"), "sweep", file, "--out", out]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Run 3 of 4"))
        process.kill()
    before = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/metrics.json")}
    assert len(before) in (2, 3) and not (out / "results.csv").exists()

    rows = api.sweep(file, out)
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    assert len(list(out.glob("runs/*/metrics.json"))) == 4
    table = list(csv.DictReader((out / "results.csv").read_text().splitlines()))
    assert len(table) == len(rows) and sum(row["tested"] == "all" for row in table) == 4
    assert {row["tested_group"] for row in table} >= {"'=1+1", "<b>"}
    page = (out / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "Privacy against" in page

    labels = folders[0] / "labels.csv"
    labels.write_text(labels.read_text().replace("p0-1,benign", "p0-1,malignant"))
    file.write_text(file.read_text().replace('["none", 8]', '"none"').replace("[0, 1]", "0"))
    assert api.sweep(file, out)[0].run not in {row.run for row in rows}


def test_a_run_that_cannot_be_done_does_not_stop_the_rest(regions, tmp_path):
    file = tmp_path / "sweep.toml"
    grid = 'model = "one-r"\nepsilon = ["none", 3]\nsites = [50, 3]\n'
    file.write_text(f'data = "{regions.name}"\n{grid}{STUDY}')
    rows = api.sweep(file, tmp_path / "out", root=regions.parent)
    statuses = [row.status for row in rows if row.tested == "all"]
    assert statuses == ["failed", "skipped", "done", "skipped"] and "Too few" in rows[0].note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "."\nmodels = ["lda"]', "did you mean 'model'"),
        ('data = "."\nmodel = ["lda", "ldaa"]', "Unknown model 'ldaa'"),
        ('data = "."\nepsilon = [1, -1]', "epsilon cannot be -1"),
        ('data = "."\npartition = ["skew"]', "partition cannot be 'skew'"),
        ('data = "missing"', "There is no folder"),
        ('model = "lda"', "names no data"),
        (f'data = "."\nseed = {list(range(200))}\nsites = {list(range(1, 99))}', "19,600 runs"),
    ],
)
def test_a_mistake_is_named_before_any_run(tmp_path, text, message):
    (tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        api.sweep(tmp_path / "sweep.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()
