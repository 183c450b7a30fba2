import pytest

from igrt.errors import IgrtError
from igrt.study.cases import read_cases


def test_read_cases_finds_patient_directories(patient):
    assert [(source.name, source.mvct) for source in read_cases(patient.parent)] == [("Case 1", patient)]


def test_read_cases_keeps_names_that_resemble_summaries(tmp_path):
    (tmp_path / "a.nrrd").touch()
    names = ["# 1", "# 2", "Total", "Max"]
    lines = ["case,mvct,planning", *(f"{name},a.nrrd,a.nrrd" for name in names), "# checked by Ann", "Total,4,4", "Sum"]
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    assert [source.name for source in read_cases(tmp_path / "cases.csv")] == names


def test_read_cases_does_not_name_cases_by_patient(tmp_path):
    (tmp_path / "a.nrrd").touch()
    (tmp_path / "cases.csv").write_text("patient,mvct,planning\n1234567,a.nrrd,a.nrrd")
    assert [source.name for source in read_cases(tmp_path / "cases.csv")] == ["Case 1"]


def test_read_cases_accepts_string_path(patient):
    assert read_cases(str(patient.parent)) == read_cases(patient.parent)


def write_case_table(directory, headings, cells):
    (directory / "a.nrrd").touch()
    (directory / "cases.csv").write_text(f"mvct,planning,{headings}\na.nrrd,a.nrrd,{cells}\n", encoding="utf-8")
    return directory / "cases.csv"


@pytest.mark.parametrize("headings", ["Start slice,End slice", "slice_from,slice_to", "First (slice),Last (slice)"])
def test_read_cases_recognises_slice_headings(tmp_path, headings):
    assert read_cases(write_case_table(tmp_path, headings, "5,12"))[0].slices == slice(4, 12)


@pytest.mark.parametrize(
    ("heading", "cell"), [("Von", "5"), ("Bereich", "5 bis 12"), ("Matrix", "a.tfm"), ("Patient initials", "AB")]
)
def test_read_cases_rejects_unrecognised_setting(tmp_path, heading, cell):
    with pytest.raises(IgrtError, match=f"unrecognised column, '{heading}'"):
        read_cases(write_case_table(tmp_path, heading, cell))


def test_read_cases_names_unused_columns(tmp_path):
    notes = []
    read_cases(write_case_table(tmp_path, "Age,Checked by,Note slices", "61,Ann,5"), notes)
    assert notes == ["Columns that were not used: 'Age', 'Checked by', 'Note slices'."]


def test_read_cases_skips_unit_row(tmp_path):
    (tmp_path / "a.nrrd").touch()
    (tmp_path / "cases.csv").write_text("mvct,planning,gap\n,,days\na.nrrd,a.nrrd,14\n")
    assert [source.days for source in read_cases(tmp_path / "cases.csv")] == [14]


def test_read_cases_finds_file_with_decomposed_accent(tmp_path):
    (tmp_path / "Zoe\N{COMBINING DIAERESIS}.tfm").touch()
    assert read_cases(write_case_table(tmp_path, "transform", "Zoë.tfm"))[0].transform.exists()
