"""Workflows that use several panels."""

import csv
from dataclasses import replace

import pydicom
import pytest
import SimpleITK as sitk
import slicer

from igrt.io.contour_files import read_contours
from igrt.io.transforms import read_transform
from igrt.io.volumes import open_scan, read_volume, write_volume
from igrt.scene.case import CONTOURS, CONVERTED, DIFFERENCE, MVCT, PLANNING
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import simulate_treatment_day
from support.desktop.fixtures import open_with_isolated_worker, open_with_shared_worker
from support.dicom import MVCT_FRAME, TOMO, export_plan, write_ct
from support.mrml import paint_segment
from support.shapes import assert_same_image, compute_dice

DEMO_DICE = pytest.approx([0.81, 0.81], abs=0.03)


def get_dice(desktop):
    return [float(text) for text in desktop.get_enabled_widget("Evaluate.tableView").get_column("Dice")]


def create_daily_contours(desktop, patient):
    desktop.click("Load.patientButton", patient)
    desktop.click("Register.registerButton")
    desktop.click("Contour.propagateButton")


class TestDrawingOnRealPatient:
    @pytest.fixture(scope="class")
    @staticmethod
    def paths(data):
        return {name: data / f"parotid/openkbp/pt_25_{name}.nrrd" for name in ("ct", "labels")}

    @pytest.fixture(scope="class")
    @staticmethod
    def real_day(paths):
        contours = read_contours(paths["labels"], names={1: "Parotid_L", 2: "Parotid_R"})
        parotids = replace(contours, structures=contours.structures[:2])
        scanner = Scanner(pixel_mm=1.53, matrix=256, views=200)
        return simulate_treatment_day(read_volume(paths["ct"]), parotids, scanner=scanner)

    @pytest.fixture(scope="class")
    @staticmethod
    def desktop(tmp_path_factory):
        yield from open_with_shared_worker("MVCTEnhance", tmp_path_factory)

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def draw_parotids(desktop, paths, real_day, tmp_path_factory):
        mvct_path = tmp_path_factory.mktemp("mvct") / "mvct.nrrd"
        write_volume(real_day.mvct, mvct_path)
        desktop.click("Load.openMvctButton", mvct_path)
        desktop.click("Load.openPlanningButton", paths["ct"])
        desktop.click("Load.openContoursButton", paths["labels"])
        for label, button in (("Label_1", "Load.isLeftButton"), ("Label_2", "Load.isRightButton")):
            desktop.select_item("Load.segmentBox", label)
            desktop.click(button)
        desktop.click("Convert.convertButton")
        desktop.click("Register.registerButton")
        desktop.click("Contour.drawButton")
        assert get_dice(desktop) == [0, 0]
        editor = desktop.get_enabled_widget("Contour.editor")
        for gland in real_day.true_contours.structures:
            mask = gland.create_mask(real_day.mvct)
            paint_segment(editor.segmentationNode(), gland.name, mask, editor.sourceVolumeNode())
        desktop.wait_until_idle()

    def test_convert_panel_describes_result(self, desktop):
        assert "Converted" in desktop.find_widget("Convert.resultLabel").text()

    def test_register_panel_shows_shift(self, desktop):
        assert desktop.find_widget("Register.headSpin").value() == pytest.approx(6, abs=1)

    def test_editor_uses_converted_image(self, desktop):
        assert desktop.get_enabled_widget("Contour.editor").sourceVolumeNode() is desktop.workflow.case.get_node(
            CONVERTED
        )

    def test_dice_matches_drawn_masks(self, desktop, paths, real_day):
        labels = sitk.Resample(sitk.ReadImage(paths["labels"]), real_day.mvct, real_day.transform, sitk.sitkLabelLinear)
        expected = [
            compute_dice(gland.create_mask(real_day.mvct), sitk.GetArrayFromImage(labels) == label)
            for label, gland in enumerate(real_day.true_contours.structures, start=1)
        ]
        assert get_dice(desktop) == pytest.approx(expected, abs=0.03)

    def test_table_marks_contours_as_drawn(self, desktop):
        assert desktop.find_widget("Evaluate.tableView").get_column("Contour") == ["drawn", "drawn"]

    def test_csv_matches_table(self, desktop, tmp_path):
        desktop.click("Evaluate.csvButton", tmp_path / "dice.csv")
        rows = csv.DictReader((tmp_path / "dice.csv").read_text().splitlines())
        assert [float(row["dice"]) for row in rows] == pytest.approx(get_dice(desktop), abs=1e-3)


class TestDicomPatient:
    """The worker is isolated, so a job fails if it imports a package that is not among its requirements."""

    @pytest.fixture(scope="class")
    @staticmethod
    def desktop(tmp_path_factory):
        yield from open_with_isolated_worker("MVCTEnhance", tmp_path_factory)

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def snapshots(desktop, patient):
        """Run steps 1 to 4, and return the status or the displayed nodes after each."""
        snapshots = {}
        desktop.click("Load.patientButton", patient)
        snapshots["load_status"] = desktop.status
        desktop.click("Convert.convertButton")
        desktop.click("Convert.differenceBox")
        snapshots["difference_nodes"] = [
            desktop.get_displayed_volumes("Red")[0],
            desktop.get_displayed_volumes("Yellow")[0],
        ]
        desktop.click("Register.registerButton")
        snapshots["fusion_nodes"] = list(desktop.get_displayed_volumes("Green"))
        desktop.click("Contour.propagateButton")
        return snapshots

    @pytest.fixture(scope="class")
    @staticmethod
    def export_directory(desktop, tmp_path_factory):
        directory = tmp_path_factory.mktemp("export")
        desktop.click("Export.imageButton", directory / "ct")
        desktop.click("Export.contoursButton", directory / "rs.dcm")
        desktop.click("Export.contoursButton", directory / "a.seg.dcm")
        desktop.click("Export.registrationButton", directory / "reg.dcm")
        return directory

    @pytest.fixture(scope="class")
    @staticmethod
    def exported_scan(export_directory):
        return open_scan(export_directory / "ct")

    def test_loading_reports_point_roi(self, snapshots):
        assert "Iso is a point" in snapshots["load_status"]

    def test_difference_is_shown_beside_mvct(self, desktop, snapshots):
        assert snapshots["difference_nodes"] == list(map(desktop.workflow.case.get_node, (MVCT, DIFFERENCE)))

    def test_registration_shows_fusion(self, desktop, snapshots):
        assert snapshots["fusion_nodes"] == list(map(desktop.workflow.case.get_node, (CONVERTED, PLANNING)))

    def test_register_panel_describes_shift(self, desktop):
        assert "mm left" in desktop.find_widget("Register.resultLabel").text()

    def test_table_shows_dice(self, desktop):
        assert get_dice(desktop) == DEMO_DICE

    def test_status_bar_shows_dice(self, desktop):
        left, right = desktop.get_enabled_widget("Evaluate.tableView").get_column("Dice")
        assert f"Parotid_L {left}, Parotid_R {right}" in desktop.get_enabled_widget("Status.resultLabel").text()

    def test_quality_table_includes_reference_measures(self, desktop, tmp_path):
        desktop.click("Quality.reportButton", tmp_path / "quality.html")
        assert "MAE to reference, HU" in desktop.get_enabled_widget("Quality.tableView").get_column("Measure")
        assert desktop.module_widget.grab().save(str(tmp_path / "panels.png"))  # for inspection, with --basetemp

    def test_exported_image_matches_conversion(self, exported_scan, converted):
        assert_same_image(exported_scan.image, converted)

    def test_exported_image_keeps_frame_of_reference(self, exported_scan):
        assert pydicom.dcmread(exported_scan.series.path).FrameOfReferenceUID == MVCT_FRAME

    @pytest.mark.parametrize("name", ["rs.dcm", "a.seg.dcm"])
    def test_exported_contours_match_ground_truth(self, export_directory, exported_scan, day, name):
        exported = read_contours(export_directory / name, exported_scan)
        for structure, expected in zip(exported.structures, day.true_contours.structures, strict=True):
            assert structure.name == expected.name
            assert compute_dice(structure.create_mask(day.mvct), expected.create_mask(day.mvct)) > 0.9

    def test_exported_registration_matches_ground_truth(self, export_directory, exported_scan, day):
        header = read_contours(export_directory / "a.seg.dcm", exported_scan).header
        transform = read_transform(export_directory / "reg.dcm", header)
        assert transform.TransformPoint((0, 0, 0)) == pytest.approx(day.transform.TransformPoint((0, 0, 0)), abs=0.3)

    def test_open_contours_rejects_other_frame_of_reference(self, desktop, patient):
        desktop.click("Contour.openButton", patient / "RS.dcm")
        assert "frame of reference" in desktop.status

    def test_course_writes_table(self, desktop, patient, tmp_path):
        desktop.click("Course.courseButton", patient, tmp_path / "course")
        assert (tmp_path / "course/course.csv").is_file()


def test_reimported_contours_keep_origin(desktop, patient, tmp_path):
    create_daily_contours(desktop, patient)
    desktop.click("Export.contoursButton", tmp_path / "rs.dcm")
    desktop.scene.RemoveNode(desktop.workflow.case.get_node(CONTOURS))
    desktop.click("Contour.openButton", tmp_path / "rs.dcm")
    assert desktop.find_widget("Evaluate.tableView").get_column("Contour") == ["propagated", "propagated"]


def test_loaded_registration_replaces_manual_correction(desktop, patient, tmp_path):
    create_daily_contours(desktop, patient)
    desktop.click("Export.registrationButton", tmp_path / "reg.dcm")
    desktop.get_enabled_widget("Register.leftSpin").setValue(14)
    desktop.wait_until_idle()
    assert max(get_dice(desktop)) < 0.7
    desktop.click("Register.loadButton", tmp_path / "reg.dcm")
    assert get_dice(desktop) == DEMO_DICE


def test_loading_asks_which_mvct_to_use(desktop, day, tmp_path):
    export_plan(day, tmp_path)
    for date, slice_count in (("20260112", 3), ("20260113", 4)):
        write_ct(day.mvct[:, :, :slice_count], tmp_path / date, AcquisitionDate=date, **TOMO)
    desktop.click("Load.patientButton", tmp_path)
    assert "2 candidates" in desktop.status
    desktop.select_item("Status.optionsBox", "2026-01-13")
    desktop.click("Status.answerButton")
    assert len(slicer.util.arrayFromVolume(desktop.workflow.case.get_node(MVCT))) == 4


def test_converting_kvct_requires_confirmation(desktop, day, tmp_path):
    desktop.click("Load.openMvctButton", write_ct(day.planning[:, :, 30:34], tmp_path)[0])
    desktop.click("Convert.convertButton")
    assert "is a kVCT" in desktop.status
    assert desktop.workflow.case.get_node(CONVERTED) is None
    desktop.click("Status.answerButton")
    assert desktop.workflow.case.get_node(CONVERTED) is not None


INTERRUPTIONS = {
    "cancel": lambda desktop: desktop.click("Status.cancelButton"),
    "kill_worker": lambda desktop: desktop.workflow.jobs.worker.process.kill(),
    "close_scene": lambda desktop: desktop.scene.Clear(False),
    "delete_mvct": lambda desktop: desktop.scene.RemoveNode(desktop.workflow.case.get_node(MVCT)),
}


@pytest.mark.parametrize("interruption", INTERRUPTIONS)
def test_module_recovers_from_interrupted_conversion(request, day, patient, interruption, tmp_path):
    kills_worker = interruption == "kill_worker"
    desktop = request.getfixturevalue("isolated_desktop" if kills_worker else "desktop")
    write_volume(day.mvct[170:340, 160:330], tmp_path / "mvct.nrrd")
    write_volume(day.planning[:, :, 30:50], tmp_path / "plan.nrrd")
    desktop.click("Load.openMvctButton", tmp_path / "mvct.nrrd")
    desktop.click("Load.openPlanningButton", tmp_path / "plan.nrrd")
    desktop.select_item("Convert.methodBox", "histogram matching")
    desktop.click("Convert.convertButton", wait=False)
    desktop.wait_until_idle(
        lambda: desktop.get_displayed_volumes("Yellow")[0] is not None or not desktop.workflow.jobs.is_busy
    )
    assert desktop.workflow.jobs.is_busy, desktop.status
    INTERRUPTIONS[interruption](desktop)
    desktop.wait_until_idle()
    assert ("stopped unexpectedly" in desktop.status) == kills_worker
    assert desktop.scene.GetFirstNodeByName("Converted MVCT") is None
    create_daily_contours(desktop, patient)
    assert min(get_dice(desktop)) > 0.75


def test_dice_needs_no_installed_packages(isolated_desktop, patient):
    desktop = isolated_desktop
    desktop.accepts_installs = False
    desktop.click("Load.patientButton", patient)
    desktop.click("Convert.convertButton")
    assert desktop.workflow.jobs.status.is_error
    desktop.click("Register.registerButton")
    desktop.click("Contour.propagateButton")
    assert min(get_dice(desktop)) > 0.75


def test_self_test_passes(desktop):
    desktop.module.MVCTEnhanceTest().runTest()
    assert desktop.last_message == "Test passed"
