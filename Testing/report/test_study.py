import json
import re
from dataclasses import replace

import pytest

from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from igrt.report.study import report_study
from igrt.report.study_observers import create_flag_sections
from igrt.study.folder import PLANNING, Study
from igrt.study.importing import import_readings
from igrt.study.readings import Readings
from igrt.study.scoring import score_study
from support.commands import read_csv, run_command
from support.observers import create_small_patient, create_test_study, submit_simulated_readings

IMAGE, GLANDS = create_small_patient()
BETTER = "<b>$Good_$"  # needs escaping in HTML and in Matplotlib


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    sd_mm = {"MVCT": 2.5, "Same": 2.5, BETTER: 1.2, PLANNING: 1}
    images = dict.fromkeys(["A", "B", "=C"], IMAGE)
    study = create_test_study(tmp_path_factory.mktemp("study"), images, list(sd_mm), ["Ann", "Bo", "Cy"])
    submit_simulated_readings(study, GLANDS, sd_mm, skip={("B", "Bo", "Same")})
    return study


@pytest.fixture(scope="module")
def report(study, tmp_path_factory):
    """The report's directory, and the statistics that the command prints."""
    directory = tmp_path_factory.mktemp("report")
    return directory, json.loads(run_command(f"study report '{study.directory}' '{directory}' --json"))


def test_report_marks_only_better_condition(report):
    _, statistics = report
    is_significant = {name: effect["significant"] for name, effect in statistics["effects"].items()}
    assert is_significant == {"Same": False, BETTER: True}


def test_report_excludes_incomplete_blocks(report):
    _, statistics = report
    assert (statistics["blocks"], statistics["patients"], len(statistics["missing"])) == (16, 3, 2)


def test_report_lists_missing_reading(report):
    directory, _ = report
    expected = {"case": "B", "observer": "Bo", "condition": "Same", "cause": "not submitted"}
    assert read_csv(directory / "missing.csv") == [expected]


def test_report_gives_dice_by_observer(report):
    page = (report[0] / "report.html").read_text(encoding="utf-8")
    bo_row = page.split("Dice by observer and method")[-1].split("<td>Bo</td>")[1].split("</tr>")[0]
    assert re.findall(r"n = (\d+)", bo_row) == ["6", "4", "6", "6"]


def test_report_links_its_tables(report):
    links = re.findall(r'href="(.*?)"', (report[0] / "report.html").read_text(encoding="utf-8"))
    assert links == sorted(path.name for path in report[0].glob("*.csv"))


def test_empty_or_swapped_contours_are_flagged(tmp_path):
    study = create_test_study(tmp_path, {"A": IMAGE}, ["MVCT", PLANNING], ["Ann", "Bo"])
    submit_simulated_readings(study, GLANDS, {PLANNING: 1}, skip={("A", "Ann", "MVCT"), ("A", "Bo", "MVCT")})
    code, (left, right) = study.read_key().cases[0].codes["MVCT"], GLANDS
    Readings(study, "Ann").submit(code, [replace(right, name=left.name), replace(left, name=right.name)], IMAGE, 1)
    Readings(study, "Bo").submit(code, [left, right.replace_mask(right.voxels[:0], right.matrix)], IMAGE, 1)
    (section,) = create_flag_sections(score_study(study))
    assert [(row["Observer"], row["Flag"][-7:]) for row in section.rows] == [("Ann", "swapped")] * 2 + [("Bo", "empty")]


def test_report_escapes_html(report):
    directory, _ = report
    assert "<b>" not in (directory / "report.html").read_text(encoding="utf-8")


def test_report_escapes_spreadsheet_formulas(report):
    directory, _ = report
    assert read_csv(directory / "scores.csv")[-1]["case"] == "'=C"


def test_report_identifies_simulated_observers(report):
    directory, _ = report
    assert "3 simulated observers" in (directory / "report.html").read_text(encoding="utf-8")


def test_stats_command_reproduces_report(report):
    directory, statistics = report
    result = json.loads(run_command(f"stats '{directory}/dice.csv' --control MVCT --json"))
    assert result["friedman"] == pytest.approx(statistics["friedman"])


def test_report_study_rejects_output_inside_study(study):
    with pytest.raises(IgrtError, match="unblind"):
        report_study(Study.open(str(study.directory)), str(study.directory / "report"))


def test_report_of_one_patient_has_no_significance_mark(tmp_path):
    sd_mm = {"MVCT": 3, "Converted": 0.5, PLANNING: 0.5}
    study = create_test_study(tmp_path / "study", {"A": IMAGE}, list(sd_mm), ["Ann", "Bo", "Cy"])
    submit_simulated_readings(study, GLANDS, sd_mm)
    result = report_study(study, tmp_path / "report")
    assert result["statistics"]["nemenyi"]["Converted"]["p"] < 0.05
    assert [row["p"] for row in result["rows"]] == ["", "undefined", ""]
    assert "*</td>" not in (tmp_path / "report/report.html").read_text(encoding="utf-8")


def test_report_of_real_observers_matches_independent_tool(data, tmp_path):
    directory = data / "parotid/two_observers"
    expected = {(row["case"], "Parotid_" + row["structure"][-2]): row for row in read_csv(directory / "expected.csv")}
    grids = {case.name: read_contours(next(case.iterdir())).grid for case in (directory / "oncologist").iterdir()}
    study = create_test_study(tmp_path / "study", grids, [PLANNING], ["oncologist", "radiographer"])
    lines = [f"{name},{case},{PLANNING},{directory / name / case}" for name in study.observers for case in grids]
    (tmp_path / "readings.csv").write_text("\n".join(["observer,case,condition,file", *lines]))
    import_readings(study, tmp_path / "readings.csv", force=True)  # the cropped masks do not include the midline
    report_study(study, tmp_path / "report", "leave-one-out")
    agreement, scores = (read_csv(tmp_path / "report" / name) for name in ("agreement.csv", "scores.csv"))
    assert (len(agreement), len(scores)) == (24, 48)
    for row in agreement + scores:
        for key in {"dice", "hd95_mm"} & set(row):
            assert float(row[key]) == pytest.approx(float(expected[row["case"], row["structure"]][key]), abs=1e-3)
