from pathlib import Path

import pytest

from mammofed.client.intake.records import Cohort, Record, Sample
from mammofed.client.splits import labelled_cohort
from mammofed.common.settings import load_settings


def divide(rows, **options):
    samples = [
        Sample(Record(f"{n}.png", Path(), patient, "benign", split=split), str(n))
        for n, (patient, split) in enumerate(rows)
    ]
    cohort = labelled_cohort(Cohort(samples, []), load_settings(**options), "data")
    return {(s.record.patient, s.record.split) for s in cohort.samples}, cohort.skipped


def test_a_patient_has_one_split_whoever_else_is_in_the_cohort():
    rows = [(f"p{n // 3}", None) for n in range(3000)]
    splits, _ = divide(rows)
    assert len(splits) == 1000
    assert sum(split == "test" for _, split in splits) == pytest.approx(200, abs=40)
    assert divide(rows[:300])[0] <= splits != divide(rows, seed=1)[0]


def test_the_tables_test_split_is_kept_and_validation_comes_from_the_rest():
    splits, _ = divide([(f"p{n}", "test" if n < 20 else "train") for n in range(100)])
    assert {p for p, split in splits if split == "test"} == {f"p{n}" for n in range(20)}
    assert any(split == "validation" for _, split in splits)


def test_a_patient_on_both_sides_is_dropped_from_training_and_listed():
    splits, skipped = divide([("a", "train"), ("a", "test"), ("a", None)])
    assert splits == {("a", "test")}
    assert [(s.path, "also in the test" in s.reason) for s in skipped] == [("0.png", True)]


@pytest.mark.parametrize("hers", ["test", "validation"])
@pytest.mark.parametrize("theirs", [None, "train"])
def test_under_dp_one_patients_row_moves_no_one_else(hers, theirs):
    rows, private = [(f"p{n}", theirs) for n in range(200)], {"privacy": {"epsilon": 3}}
    without, _ = divide(rows, **private)
    assert divide([*rows, ("new", hers)], **private)[0] == without | {("new", hers)}
    assert any(split == "validation" for _, split in without)
