import shutil

import pytest

from igrt.core.geometry import get_grid
from igrt.core.structures import StructureSet
from igrt.io.contour_files import write_contours
from igrt.study.folder import PLANNING
from igrt.study.readings import Readings
from support.desktop.fixtures import open_with_isolated_worker
from support.observers import create_small_patient, create_test_study, submit_simulated_readings

IMAGE, GLANDS = create_small_patient()
SD_MM = {"MVCT": 2.5, "Converted": 1.2, PLANNING: 1}


def create_study(directory):
    return create_test_study(directory / "study", {"Smith": IMAGE, "Jonés": IMAGE}, list(SD_MM), ["Ann", "Bo", "Cy"])


class TestCompletedStudy:
    @pytest.fixture(scope="class")
    @staticmethod
    def desktop(tmp_path_factory):
        yield from open_with_isolated_worker("MVCTEnhance", tmp_path_factory)

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def statuses(desktop, tmp_path_factory):
        """Open the study and write its report. Return the status after each."""
        directory = tmp_path_factory.mktemp("study")
        study = create_study(directory)
        submit_simulated_readings(study, GLANDS, SD_MM)
        desktop.click("Study.openButton", study.directory)
        open_status = desktop.status
        desktop.click("Study.reportButton", directory / "report")
        return {"open": open_status, "report": desktop.status}

    def test_open_shows_observer_progress(self, statuses):
        assert "Ann: 6 of 6" in statuses["open"]

    def test_report_shows_notes(self, statuses):
        assert "2 patients" in statuses["report"]

    def test_report_fills_table(self, desktop):
        assert float(desktop.get_enabled_widget("Study.tableView").get_column("Mean difference")[1]) > 0.03

    def test_report_shows_plot(self, desktop, tmp_path):
        assert desktop.get_enabled_widget("Study.plotLabel").pixmap().width() == 440
        assert desktop.module_widget.grab().save(str(tmp_path / "study.png"))  # for inspection, with --basetemp


def test_import_submits_external_readings(isolated_desktop, tmp_path):
    study = create_study(tmp_path)
    write_contours(StructureSet(GLANDS, get_grid(IMAGE)), tmp_path / "a.seg.nrrd")
    (tmp_path / "readings.csv").write_text("observer,case,condition,file\ncy,JONE\u0301S,MVCT,a.seg.nrrd", "utf-8")
    isolated_desktop.click("Study.openButton", study.directory)
    isolated_desktop.click("Study.importButton", tmp_path / "readings.csv")
    assert Readings(study, "Cy").get_submitted_codes() == [study.read_key().cases[1].codes["MVCT"]]


def test_study_is_created_from_patient_directories(isolated_desktop, patient, tmp_path):
    isolated_desktop.get_enabled_widget("NewStudy.observersEdit").setPlainText("Ann\n\nBo")
    isolated_desktop.get_enabled_widget("NewStudy.conditionsEdit").setPlainText("MVCT\nplanning")
    isolated_desktop.click("NewStudy.directoryButton", patient.parent, tmp_path / "study")
    assert "2 readings for each of 2 observers" in isolated_desktop.status
    assert isolated_desktop.get_enabled_widget("Study.observerBox").count() == 2


def test_import_uses_opened_key(isolated_desktop, tmp_path):
    study = create_study(tmp_path)
    code = study.read_key().cases[0].codes["MVCT"]
    key_path = shutil.move(study.locate_key(), tmp_path / "received.json")
    write_contours(StructureSet(GLANDS, get_grid(IMAGE)), tmp_path / "a.seg.nrrd")
    (tmp_path / "readings.csv").write_text("observer,case,condition,file\nCy,Smith,MVCT,a.seg.nrrd")
    isolated_desktop.click("Study.openButton", study.directory)
    isolated_desktop.click("Study.keyButton", key_path)
    isolated_desktop.click("Study.importButton", tmp_path / "readings.csv")
    assert Readings(study, "Cy").get_submitted_codes() == [code]
