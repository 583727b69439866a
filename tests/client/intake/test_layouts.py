import csv
import shutil
from collections import Counter

import numpy as np
import openpyxl
import pytest
from mammograms import LESION, load, phantom, picture_of, reasons, write_dicom, write_image
from pydicom import Dataset

from mammofed.client.splits import labelled_cohort
from mammofed.common.errors import UserError
from mammofed.common.settings import load_settings


def labels(cohort):
    return {sample.record.path: sample.record.label for sample in cohort.samples}


@pytest.fixture
def export(tmp_path):
    """A PACS export. Patient 1 came twice, and patient 2 once."""
    visits = [("1", "A1", "20200101"), ("1", "A2", "20220101"), ("2", "A3", "20220101")]
    view = Dataset()
    view.CodeValue = "399368009"
    for number, (patient, accession, day) in enumerate(visits):
        for side in "LR":
            write_dicom(
                tmp_path / accession / side,
                phantom([number, ord(side)], (64, 48)),
                PatientID=patient,
                AccessionNumber=accession,
                StudyDate=day,
                ImageLaterality=side,
                ViewCodeSequence=[view],
                StudyInstanceUID=f"1.2.{number}",
                SOPInstanceUID=f"1.2.{number}.{ord(side)}",
                Manufacturer="Acme",
            )
    return tmp_path


@pytest.mark.parametrize(
    "table",
    [
        "Accession Number,side,label\nA2,L,malignant\nA9,L,benign",
        "StudyInstanceUID,laterality,label\n1.2.1,left,malignant\n1.2.9,L,benign",
        "SOP Instance UID,label\n1.2.1.76,malignant\n1.2.9.9,benign",
        "patient_id,side,date,label\n1,L,2022-01-01,malignant\n9,L,,benign",
    ],
)
def test_rows_without_a_path_are_joined_through_headers(export, table):
    (export / "labels.csv").write_text(table)
    cohort = load(export)
    [record] = [sample.record for sample in cohort.samples]
    assert (record.path, record.label, record.patient) == ("A2/L", "malignant", "1")
    assert (record.view, record.date, record.scanner) == ("MLO", "2022-01-01", "Acme")
    assert set(reasons(cohort)) == {"row 3 of labels.csv", "A1/L", "A1/R", "A2/R", "A3/L", "A3/R"}


def test_a_label_is_not_spread_over_a_patients_earlier_exams(export):
    (export / "labels.csv").write_text("patient_id,side,label\n1,L,malignant\n2,R,benign")
    cohort = load(export)
    assert labels(cohort) == {"A3/R": "benign"}
    assert "several dates" in reasons(cohort)["row 2 of labels.csv"]


def test_rows_without_a_side_label_both_breasts_only_if_they_agree(export):
    (export / "labels.csv").write_text("accession,label\nA1,benign\nA2,normal\nA2,malignant")
    cohort = load(export)
    assert labels(cohort) == {"A1/L": "benign", "A1/R": "benign"}
    assert "labels both breasts" in cohort.notes[0]
    assert "add a side" in reasons(cohort)["row 4 of labels.csv"]


def test_mini_mias(tmp_path):
    (tmp_path / "Info.txt").write_text(
        "mdb001 G CIRC B 277 584 40\nmdb001 G CIRC M 100 500 20\nmdb002 D NORM \n"
        "mdb003 F CIRC B\nmdb004 D CALC M *NOTE 3* \n"
    )
    for film in range(1, 5):
        write_image(tmp_path / f"mdb00{film}.pgm", (phantom(film, (1024, 1024)) >> 3).astype("u1"))
    records = [sample.record for sample in load(tmp_path).samples]
    assert [(r.patient[-1], r.side, r.label) for r in records] == [
        ("1", "R", "malignant"),
        ("1", "L", "normal"),
        ("2", "R", "benign"),
        ("2", "L", "malignant"),
    ]
    lesions = load(tmp_path, unit="lesion")
    assert lesions.samples[0].record.box == (237, 400, 80, 80)
    assert [sample.record.label for sample in lesions.samples] == ["benign", "malignant", "normal"]
    assert set(reasons(lesions)) == {"mdb003.pgm", "mdb004.pgm"}


def _lesion_mask(scale=1):
    x, y, width, height = LESION
    mask = np.zeros((256, 192), np.uint8)
    mask[y : y + height, x : x + width] = 255
    return mask.repeat(scale, 0).repeat(scale, 1)


def test_cbis_ddsm(tmp_path):
    cases = [
        ("Mass-Training", "P_1", _lesion_mask()),
        ("Calc-Test", "P_1", _lesion_mask(2)),
        ("Calc-Training", "P_2", _lesion_mask()[:200]),
    ]
    for n, (part, patient, mask) in enumerate(cases):
        case, density = f"{part}_{patient}_LEFT_CC", "breast_density" if n else "breast density"
        (tmp_path / f"{part}.csv").write_text(
            f"patient_id,{density},left or right breast,image view,assessment,pathology,"
            "image file path,cropped image file path,ROI mask file path\n"
            f"{patient},0,LEFT,CC,4,BENIGN_WITHOUT_CALLBACK,{case}/1.1/1.{n}.1/000000.dcm,"
            f'"{case}_1/1.1/1.{n}.2/000001.dcm\n",{case}_1/1.1/1.{n}.2/000000.dcm\n'
        )
        folder = tmp_path / "CBIS-DDSM" / str(n)
        write_dicom(folder / "full/1-1.dcm", phantom(n), SeriesInstanceUID=f"1.{n}.1")
        marks = {"SeriesInstanceUID": f"1.{n}.2"}
        write_dicom(folder / f"roi/1-{1 + n % 2}.dcm", phantom(n)[90:130, 35:65], **marks)
        write_dicom(folder / f"roi/1-{2 - n % 2}.dcm", mask, bits=8, **marks)
    images = load(tmp_path)
    assert (len(images.samples), images.skipped) == (3, [])
    assert {(s.record.label, s.record.density) for s in images.samples} == {("benign", None)}
    lesions = load(tmp_path, unit="lesion")
    assert "other proportions" in reasons(lesions)["CBIS-DDSM/2/full/1-1.dcm"]
    for picture in map(picture_of, lesions.samples):
        assert picture.pixels[picture.lesion].min() > np.median(picture.pixels[~picture.lesion])
    study = labelled_cohort(lesions, load_settings(), tmp_path)
    assert [sample.record.split for sample in study.samples] == ["test"]
    assert "also in the test split" in reasons(study)["CBIS-DDSM/0/full/1-1.dcm"]


def test_rsna(tmp_path):
    columns = "site_id,patient_id,image_id,laterality,view,machine_id"
    (tmp_path / "test.csv").write_text(f"{columns}\n1,9,90,L,CC,29")
    (tmp_path / "train.csv").write_text(
        f"{columns},cancer,biopsy,BIRADS,density\n"
        "1,5,50,L,CC,29,1,1,0,B\n1,5,51,R,CC,29,0,1,,B\n2,6,60,L,MLO,48,0,0,1,\n"
    )
    for name in (50, 51, 60):
        write_dicom(tmp_path / f"train_images/{name // 10}/{name}.dcm", phantom(name, (64, 48)))
    records = [sample.record for sample in load(tmp_path).samples]
    assert [(r.patient, r.label, r.density, r.site, r.scanner) for r in records] == [
        ("5", "malignant", 2, "1", "29"),
        ("5", "benign", 2, "1", "29"),
        ("6", "normal", None, "2", "48"),
    ]


def test_vindr(tmp_path):
    columns = "study_id,image_id,laterality,view_position,height,width,breast_birads,breast_density"
    rows = ["s1,a,L,CC,256,192,BI-RADS 5,DENSITY C", "s2,b,L,CC,256,192,BI-RADS 1,DENSITY A"]
    (tmp_path / "breast-level_annotations.csv").write_text(
        f"{columns},split\n{rows[0]},training\n{rows[1]},test"
    )
    (tmp_path / "finding_annotations.csv").write_text(
        f"{columns},xmin,ymin,xmax,ymax\n{rows[0]},40.125,100,64.125,120\n{rows[1]},,,,"
    )
    for seed, name in enumerate(["s1/a", "s2/b"]):
        write_dicom(tmp_path / f"images/{name}.dicom", phantom(seed))
    cohort = load(tmp_path)
    assert [(s.record.density, s.record.split) for s in cohort.samples] == [
        (3, "train"),
        (1, "test"),
    ]
    assert cohort.lesions[0].box == pytest.approx(LESION, abs=0.2)
    with pytest.raises(UserError, match="BI-RADS categories but no pathology"):
        labelled_cohort(cohort, load_settings(), tmp_path)
    (tmp_path / "mapping.toml").write_text('birads = { 1 = "normal", 5 = "malignant" }')
    assert list(labels(load(tmp_path)).values()) == ["malignant", "normal"]


def test_inbreast_takes_patients_from_file_names_or_is_refused(tmp_path):
    (tmp_path / "INbreast.csv").write_text(
        "Patient ID;Patient age;Laterality;View;Acquisition date;File Name;ACR;Bi-Rads\n"
        "removed;removed;R;CC;201001;22678622;4;4c\n"
    )
    file = write_dicom(tmp_path / "AllDICOMs/22678622_61b13c59bcba149e_MG_R_CC_ANON.dcm", phantom())
    [sample] = load(tmp_path).samples
    assert (sample.record.patient, sample.record.label) == ("61b13c59bcba149e", None)
    file.rename(file.with_name("22678622.dcm"))
    with pytest.raises(UserError, match="'removed' throughout"):
        load(tmp_path)


def test_cmmd(export):
    book = openpyxl.Workbook()
    book.active.append(["ID1", "LeftRight", "Age", "number", "abnormality", "classification"])
    book.active.append(["2", "R", 44, 2, "mass", "Malignant"])
    book.save(export / "CMMD_clinicaldata_revision.xlsx")
    assert labels(load(export)) == {"A3/R": "malignant"}


def test_the_real_cbis_tables(real_data, tmp_path):
    for table in (real_data / "tables").glob("*_case_description_*.csv"):
        shutil.copy(table, tmp_path)
        with table.open(newline="") as file:
            for row in csv.DictReader(file):
                folder = tmp_path / row["image file path"].rpartition("/")[0]
                write_image(folder / "1-1.png", phantom(list(folder.name.encode()), (32, 32)))
    cohort = labelled_cohort(load(tmp_path, region_size=32), load_settings(), tmp_path)
    dropped = [s.path.split("_")[2] for s in cohort.skipped if "also in the test" in s.reason]
    assert (len(set(dropped)), len(dropped)) == (31, len(cohort.skipped))
    assert len({sample.record.patient for sample in cohort.samples}) == 1566


def test_the_real_workbooks(real_data, tmp_path):
    shutil.copy(real_data / "tables/CMMD_clinicaldata_revision.xlsx", tmp_path)
    write_dicom(tmp_path / "CMMD/1-1.dcm", phantom(), PatientID="D1-0001", ImageLaterality="R")
    cohort = load(tmp_path)
    assert (labels(cohort), len(cohort.skipped)) == ({"CMMD/1-1.dcm": "benign"}, 1871)
    write_image(tmp_path / "P1_L_DM_MLO.png", phantom())
    (tmp_path / "mapping.toml").write_text(f"""
        table = "{real_data}/tables/CDD-CESM_annotations.xlsx"
        only = {{ Type = "DM" }}
        [columns]
        path = "Image_name"
        label = "Pathology Classification/ Follow up"
        density = "Breast density (ACR)"
    """)
    assert labels(load(tmp_path)) == {"P1_L_DM_MLO.png": "malignant"}


def test_real_regions_and_films_are_told_apart(real_data):
    for name, shape, count in ("cbis-mass-crops", (128, 128), 1698), ("mini-mias", (640, 384), 322):
        cohort = load(real_data / name)
        assert Counter(picture_of(s).pixels.shape for s in cohort.samples) == {shape: count}
