import shutil
from dataclasses import replace
from datetime import date

import openpyxl
import pytest
from mammograms import load, phantom, reasons, write_image

from mammofed.client.intake import limits
from mammofed.common.errors import UserError

CLEAN = """path,patient_id,label,side,density,date,x,y,width,height
images/a.png,007,malignant,L,3,2024-03-25,40.5,100,24,20
images/é.png,7,benign,R,1,2024-02-01,,,,
images/c.png,008,normal,L,,,,,,
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for seed, name in enumerate("aéc"):
        write_image(folder / f"{name}.png", phantom(seed, (64, 48)))
    return folder


@pytest.fixture
def read(tmp_path, images):
    shutil.copytree(images, tmp_path / "images")

    def read(table, mapping=None):
        if table is not None:
            content = table if isinstance(table, bytes) else table.encode()
            (tmp_path / "labels.csv").write_bytes(content)
        if mapping:
            (tmp_path / "mapping.toml").write_text(mapping)
        return load(tmp_path)

    return read


def facts(cohort):
    assert not cohort.skipped
    return [sample.record for sample in cohort.samples], cohort.lesions


def test_the_clean_table(read):
    (first, second, third), [lesion] = facts(read(CLEAN))
    assert (first.patient, second.patient, third.patient) == ("007", "7", "008")
    assert (first.label, first.side, first.density, first.date) == (
        "malignant",
        "L",
        3,
        "2024-03-25",
    )
    assert lesion.box == (40.5, 100, 24, 20)


def dates(first, second):
    return CLEAN.replace("2024-03-25", first).replace("2024-02-01", second)


SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("40.5", "40,5"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "title and empty rows": "sep=,\nPatient,all\n,,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "case and spaces": CLEAN.replace("patient_id", " Patient ID").replace(
        "malignant", "MALIGNANT "
    ),
    "words": CLEAN.replace(",L,3", ",left,C").replace("L,,", "L,N/A,"),
    "repeated headings": CLEAN + CLEAN.splitlines()[0],
    "a total": CLEAN + "Total,3,,,4",
    "short rows": CLEAN.replace(",,,,\n", "\n"),
    "protected zeros": CLEAN.replace("007", "'007"),
    "another machine's paths": CLEAN.replace("images/", "C:\\Export\\Images\\"),
    "bare names": CLEAN.replace("images/", "").replace(".png", ""),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "day first": dates("25/03/2024", "1/2/24"),
    "month first": dates("3/25/2024 9:30 AM", "02/01/2024"),
    "named months": dates("25-Mar-2024", '"February 1, 2024"'),
    "serial and compact dates": dates("45376", "20240201"),
}


@pytest.mark.parametrize("case", SAME)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, case):
    assert facts(read(SAME[case])) == facts(read(CLEAN))


def test_a_workbook_with_a_cover_sheet_a_title_and_merged_cells(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Notes on the export"
    sheet = book.create_sheet()
    for row in (
        ["Screening, 2024"],
        CLEAN.splitlines()[0].split(","),
        ["images/a.png", "007", "Malignant", "L", 3, date(2024, 3, 25), 40.5, 100, 24, 20],
        ["images/é.png", 7, "benign", "R", 1.0, date(2024, 2, 1)],
        ["images/c.png", None, "normal", "L"],
    ):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "Labels.xlsx")
    records, lesions = facts(read(None))
    expected, boxes = facts(read(CLEAN))
    assert (records, lesions) == ([*expected[:2], replace(expected[2], patient="7")], boxes)


ERRORS = {
    "Row 3 of .* unknown label 'benigm'": CLEAN.replace("benign", "benigm"),
    "unknown label 'benign\\?'": CLEAN.replace("benign", "benign?"),
    "unknown label '4'": CLEAN.replace("benign", "4"),
    "unknown side": CLEAN.replace(",R,", ",B,"),
    "day or the month first": dates("03/04/2024", "01/02/2024"),
    "not a date": dates("2024-13-45", ""),
    "may mark thousands": CLEAN.replace("40.5", '"1,040"'),
    "not a number": CLEAN.replace("40.5", "inf"),
    "box has no y": CLEAN.replace(",100,", ",,"),
    "size in pixels": CLEAN.replace("24,20", "0.1,0.2"),
    "more cells": CLEAN.replace("40.5", "40,5"),
    "several lines": CLEAN.replace("images/é", '"images/é'),
    "takes in later rows": 'path,note,label\na,"dense,benign\nc,,normal',
    "not text": CLEAN.replace("007", "0\x007"),
    "two columns for label": CLEAN.replace("side", "Label"),
    "format the column as text": CLEAN.replace("007", "1.23457E+11"),
    "'removed' throughout": "path,patient_id,label\nimages/a.png,removed,benign",
    "no column named path": "picture,outcome\na.png,benign",
    "'image' holds file names": CLEAN.replace("path", "image"),
    "no path column, and no row matches": "patient_id,label\n1,benign",
    "no rows": "path,label\n",
}


@pytest.mark.parametrize("message", ERRORS)
def test_a_doubtful_table_is_an_error_that_names_the_cause(read, message):
    with pytest.raises(UserError, match=message):
        read(ERRORS[message])


def test_a_missing_file_is_not_replaced_by_a_namesake(read):
    cohort = read(CLEAN.replace("images/a", "other/a"))
    assert "no such file" in reasons(cohort)["other/a.png"]
    assert "No row" in reasons(cohort)["images/a.png"]


def test_ids_that_differ_in_case_are_one_patient(read):
    records, _ = facts(read(CLEAN.replace("007", "p1").replace("008", "P1")))
    assert [record.patient for record in records] == ["P1", "7", "P1"]


def test_a_mapping_translates_columns_labels_and_dates(read):
    table = "Datei;Nr;Befund;Tag;Art\na;1;bösartig;01/02/2024;MG\né;2;o.B.;;MG\nc;3;o.B.;;US"
    mapping = """
        dates = "day-first"
        columns = { path = "Datei", patient_id = "Nr", label = "Befund", date = "Tag" }
        labels = { "bösartig" = "malignant", "o.B." = "normal" }
        only = { Art = "MG" }
    """
    cohort = read(table, mapping)
    assert [(s.record.label, s.record.date, s.record.proxy) for s in cohort.samples] == [
        ("malignant", "2024-02-01", False),
        ("normal", None, False),
    ]
    with pytest.raises(UserError, match="no column 'Nummer'"):
        read(table, mapping.replace("Nr", "Nummer"))
    with pytest.raises(UserError, match=r"mapping\.toml.*did you mean 'patient_id'"):
        read(table, mapping.replace("patient_id", "patientid"))


def test_birads_becomes_a_label_only_by_a_mapping_and_is_called_a_proxy(read):
    table = "path,patient_id,BI-RADS\na,1,4b\né,2,BI-RADS 1\nc,3,3"
    cohort = read(table)
    assert {sample.record.label for sample in cohort.samples} == {None}
    assert "no pathology" in cohort.notes[0]
    cohort = read(table, 'birads = { 1 = "normal", 3 = "unlabelled", 4 = "malignant" }')
    assert [sample.record.label for sample in cohort.samples] == ["malignant", "normal", None]
    assert any("2 labels are a proxy" in note for note in cohort.notes)


def test_limits_on_tables(read, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "path", "far away"
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(UserError, match="over the limit"):
        read(None)
    (tmp_path / "labels.xlsx").write_bytes((tmp_path / "labels.xlsx").read_bytes()[:900])
    with pytest.raises(UserError, match="damaged"):
        read(None)
    for limit in ("MAX_ROWS", "MAX_COLUMNS", "MAX_TABLE_BYTES"):
        with monkeypatch.context() as patch, pytest.raises(UserError, match="over the limit"):
            patch.setattr(limits, limit, 3)
            read(CLEAN)
