import pytest
import SimpleITK as sitk

from igrt.errors import IgrtError
from igrt.io.volumes import read_volume, write_volume
from igrt.report.study import report_study
from igrt.study.creation import Rules
from igrt.study.folder import Study
from igrt.study.readings import Readings, get_status_rows
from support.commands import read_csv, run_command


@pytest.fixture(scope="module")
def cases_path(day, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_volume(sitk.BinShrink(day.mvct[96:416, 96:416, :], (3, 3, 1)), directory / "mv.nrrd")
    write_volume(sitk.BinShrink(day.planning, (2, 2, 1)), directory / "plan.nrrd")
    (directory / "cases.csv").write_text("Case,MVCT,Planning CT\nA,mv.nrrd,plan.nrrd\n")
    return directory / "cases.csv"


def test_study_without_observers_reports_model_labelled_dice(cases_path, segmenter, tmp_path):
    run_command(f"study create '{cases_path}' '{tmp_path}/study' --model-reader")
    run_command(f"study report '{tmp_path}/study' '{tmp_path}/report'")
    rows = read_csv(tmp_path / "report/model_reader.csv")
    assert [(row["structure"], row["labelled_by"]) for row in rows] == [
        ("Parotid_L", segmenter.name),
        ("Parotid_R", segmenter.name),
    ]
    assert all(0.65 < float(row[condition]) < 0.95 for row in rows for condition in ("MVCT", "Converted"))
    assert "model-labelled" in (tmp_path / "report/report.html").read_text(encoding="utf-8")


def test_model_reader_does_not_change_observer_results(cases_path, day, tmp_path):
    run_command(f"study create '{cases_path}' '{tmp_path}/study' --observer Ann")
    study = Study.open(tmp_path / "study")
    readings = Readings(study, "Ann")
    for code in readings.order:
        readings.submit(code, day.true_contours.structures, read_volume(study.get_image_path(code)), 1)
    before = report_study(study, tmp_path / "before")
    run_command(f"study segment '{tmp_path}/study'")
    assert report_study(study, tmp_path / "after") == before
    assert read_csv(tmp_path / "after/scores.csv") == read_csv(tmp_path / "before/scores.csv")
    assert len(read_csv(tmp_path / "after/model_reader.csv")) == 2
    assert [row["observer"] for row in get_status_rows(study)] == ["Ann", "Model reader"]


def test_study_needs_observer_or_model_reader():
    with pytest.raises(IgrtError, match="observers must be"):
        Rules([])


def test_model_reader_rejects_unknown_structure():
    with pytest.raises(IgrtError, match="cannot contour"):
        Rules([], ["GTV"], model_reader=True)
