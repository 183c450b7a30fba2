import json

import numpy as np
import pytest

from igrt.errors import IgrtError
from igrt.study.score_files import read_scores
from support.commands import run_command

TABLES = {
    "comma": "Patient,Observer,MVCT,New\n1,Ann,0.5,0.75\n1,Bo,0.6,\n2,Ann,0.7,0.8\n",
    "semicolon": "\ufeffsep=;\r\nMy study;;;\r\n\r\n"
    "patient;observer;mvct;New;\r\n1;Ann;0,5;0,75;\r\n;Bo;0,6;#NV;\r\n2;Ann;0,7;0,8;\r\n",
    "tab": "Patient ID\tReader\t MVCT \tNew\n1\tAnn\t50%\t75%\n1\tBo\t60%\tn/a\n2\tAnn\t70%\t80%\nMean\t\t60%\t77%\n",
}


@pytest.fixture(params=list(TABLES))
def table_path(request, tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text(TABLES[request.param], encoding="utf-8", newline="")
    return path


def test_read_scores_parses_each_dialect(table_path):
    table, _, _ = read_scores(str(table_path), "MVCT")
    np.testing.assert_allclose(table.scores, [[0.5, 0.75], [0.6, np.nan], [0.7, 0.8]])
    assert table.patients == ["1", "1", "2"]


def test_stats_command_lists_incomplete_block(table_path):
    result = json.loads(run_command(f"stats '{table_path}' --control MVCT --json"))
    assert result["blocks"] == 2
    assert "Bo" in result["missing"][0]["block"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,B\n1,2\n3,x\n4,5\n", "Line 3"),
        ("A,B\n0,5,0,7\n", "more cells"),
        ("A;B\n1.234;2,5\n3;4\n", "ambiguous"),
        ("A,B,b\n1,2,3\n", "same heading"),
        ("C,B\n1,2\n", "no column headed"),
    ],
)
def test_read_scores_rejects_invalid_table(text, message, tmp_path):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(IgrtError, match=message):
        read_scores(tmp_path / "scores.csv", "A")


SCORES = [[0.71, 0.8], [0.65, 0.74], [0.73, 0.79], [0.64, 0.7]]
LABELS = ("1,Ann", "1,Bo", "2,Ann", "2,Bo")


def write_scores(directory, headings="Patient,Observer", labels=LABELS, first_rows=(), last_rows=()):
    rows = [f"{label},{control},{test}" for label, (control, test) in zip(labels, SCORES, strict=True)]
    path = directory / "scores.csv"
    path.write_text("\n".join([f"{headings},MVCT,New", *first_rows, *rows, *last_rows]), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "last_rows",
    [
        ["Average,,0.68,0.76", "Std Dev,,0.04,0.05"],
        [",Mean,0.68,0.76", ",SD,0.04,0.05", ",n,4,4"],
        ["Mean ± SD,,0.68 ± 0.04,0.76 ± 0.05"],
        ["2,Mean,0.685,0.745"],
        ["2 Average,,0.685,0.745", "Grand Average,,0.68,0.76"],
        ["Mittelwert (n=4),,0.68,0.76", "STABW.S,,0.04,0.05"],
        ["Min,,0.64,0.7", "Max,,0.73,0.8"],
        ["S.D.,,0.044,0.046"],
        ["Keskiarvo,,0.68,0.76"],
        [",,0.6825,0.7575"],
    ],
)
def test_read_scores_skips_summary_rows(tmp_path, last_rows):
    assert read_scores(write_scores(tmp_path, last_rows=last_rows), "MVCT")[0].scores.tolist() == SCORES


@pytest.mark.parametrize("units", [",,mm,mm", "ID,name,[-],[-]", ",,%,%", ",,raw,converted"])
def test_read_scores_skips_unit_row(tmp_path, units):
    assert read_scores(write_scores(tmp_path, first_rows=[units]), "MVCT")[0].scores.tolist() == SCORES


@pytest.mark.parametrize(
    ("headings", "labels"),
    [
        ("Observer", ["Ann", "Bo", "Cy", "Max"]),
        ("Observer", ["Ann", "Bo", "SD", "Min"]),
        ("Patient,Observer", ["1,Ann", "1,Max", "2,Ann", "2,Max"]),
        ("Patient,Structure", ["1,Total lung", "1,Heart", "2,Total lung", "2,Heart"]),
        ("Patient,Reference", ["1,Mean", "2,Mean", "3,Mean", "4,Mean"]),
        ("Patient", ["1", "2", "3", "3b"]),
    ],
)
def test_read_scores_keeps_labels_that_resemble_summaries(tmp_path, headings, labels):
    assert read_scores(write_scores(tmp_path, headings, labels), "MVCT")[0].scores.tolist() == SCORES


@pytest.mark.parametrize("last_row", [",,0.5,0.9", "SD,,0.1,0.2", "3,Ann,0.6825,0.7575"])
def test_read_scores_rejects_ambiguous_last_row(tmp_path, last_row):
    with pytest.raises(IgrtError, match=r"Line 6 .* may be a summary"):
        read_scores(write_scores(tmp_path, last_rows=[last_row]), "MVCT")


@pytest.mark.parametrize(
    ("heading", "labels"),
    [
        ("Fraction", [1, 10, 1, 10]),
        ("MRN", [123456, 123456, 234567, 234567]),
        ("ScanID", [7, 8, 9, 10]),
        ("Weight (kg)", [71.5, 70.2, 88.1, 86.9]),
        ("Acquired", ["2026-01-05", "05.01.2026", "1/5/2026", "10:30"]),
    ],
)
def test_read_scores_excludes_identifier_column(tmp_path, heading, labels):
    assert read_scores(write_scores(tmp_path, heading, labels), "MVCT")[0].conditions == ["MVCT", "New"]


@pytest.mark.parametrize(
    ("heading", "labels"),
    [("Linac", [1, 2, 2, 1]), ("Volume", [21.5, 30.2, 25.1, 28.9]), ("Mean", [0.755, 0.695, 0.76, 0.67])],
)
def test_read_scores_rejects_ambiguous_column(tmp_path, heading, labels):
    with pytest.raises(IgrtError, match=f"Column '{heading}' .* may not be a condition"):
        read_scores(write_scores(tmp_path, heading, labels), "MVCT")


def test_read_scores_accepts_integer_ratings(tmp_path):
    (tmp_path / "scores.csv").write_text("Patient,Fraction,MVCT,New\n1,1,2,4\n1,2,3,5\n2,1,2,3\n2,2,1,4\n")
    assert read_scores(tmp_path / "scores.csv", "MVCT")[0].conditions == ["MVCT", "New"]


@pytest.mark.parametrize("condition", ["New", "Linac"])
def test_stats_command_tests_only_named_conditions(tmp_path, condition):
    path = write_scores(tmp_path, "Linac", [1, 2, 2, 1])
    result = json.loads(run_command(f"stats '{path}' --control MVCT --condition {condition} --json"))
    assert list(result["effects"]) == [condition]
