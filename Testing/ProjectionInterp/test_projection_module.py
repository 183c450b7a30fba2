from dataclasses import replace

import numpy as np
import pytest
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from igrt.conebeam.interpolation import interpolate
from igrt.conebeam.methods import choose_method
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.io.projection_files import read_projections
from igrt.io.projection_output import write_projections
from igrt.io.trajectory import read_trajectory, write_trajectory
from igrt.scene.conebeam.case import DIFFERENCE, INTERPOLATED, MEASURED, ORIGINAL, RESTORED

V, U = np.indices((40, 60))
DEGREES = np.arange(0, 360, 15.0)
PIXELS = np.array([np.exp(-((U - 30 - 15 * sine) ** 2 + (V - 28) ** 2) / 40) for sine in np.sin(np.radians(DEGREES))])
STACK = Projections.from_array(PIXELS, Detector((60, 40), (2.0, 1.5), (-50.0, -20.0)))
TRAJECTORY = replace(Trajectory.create_circular(DEGREES, offset_u_mm=7), in_plane_degrees=np.full(len(DEGREES), 0.2))
LINEAR_ERROR = (PIXELS[:-2:2] + PIXELS[2::2]) / 2 - PIXELS[1:-1:2]


@pytest.fixture(scope="class")
def loaded(desktop, directory):
    write_projections(STACK, directory / "scan.mha")
    write_trajectory(TRAJECTORY, directory / "scan.xml")
    desktop.click("Load.fileButton", directory / "scan.mha")
    desktop.click("Load.geometryButton", directory / "scan.xml")
    return desktop


def get_voxels(desktop, role):
    return slicer.util.arrayFromVolume(desktop.workflow.case.get_node(role))


def get_text(desktop, path):
    desktop.wait_until_idle()
    return desktop.find_widget(path).text()


def render_layer(layer):
    """Return the pixels that Slicer's slice logic draws, with the top row last."""
    layer.UpdateTransforms()
    layer.GetReslice().Update()
    image = layer.GetReslice().GetOutput()
    return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[1::-1])


def count_volumes(desktop):
    return sum(node.IsA("vtkMRMLVolumeNode") for node in desktop.scene.GetNodes())


def run_interpolation(desktop, method):
    desktop.select_item("Interpolate.methodBox", method)
    desktop.click("Interpolate.interpolateButton")


def select_projection(desktop, index):
    desktop.get_enabled_widget("View.viewSlider").setValue(index)
    desktop.wait_until_idle()


class TestExport:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def status(loaded, directory):
        loaded.click("Interpolate.interpolateButton")
        loaded.click("Interpolate.exportButton", directory / "output.nrrd")
        return loaded.status

    def test_summary_describes_scan(self, loaded):
        assert get_text(loaded, "Load.summaryLabel") == "24 projections, 60 x 40 pixels of 2 x 1.5 mm, with a geometry."

    def test_status_names_both_files(self, status):
        assert status == "Saved output.nrrd and output.xml."

    def test_projections_match_engine(self, directory):
        expected, _ = interpolate(STACK, choose_method(), TRAJECTORY)
        actual = read_projections(directory / "output.nrrd")
        assert (actual.count, actual.detector) == (48, STACK.detector)
        for index in range(48):
            np.testing.assert_allclose(actual.view(index), expected.view(index), atol=2e-3 if index % 2 else 0)

    def test_geometry_matches_engine(self, directory):
        _, expected = interpolate(STACK, choose_method("linear"), TRAJECTORY)
        np.testing.assert_allclose(read_trajectory(directory / "output.xml").table, expected.table)

    def test_measured_projections_are_never_replaced(self, loaded, directory):
        loaded.click("Interpolate.exportButton", directory / "scan.mha")
        assert "would replace the input" in loaded.status
        assert read_projections(directory / "scan.mha").count == 24

    def test_geometry_is_not_replaced_without_consent(self, loaded, directory):
        loaded.click("Interpolate.exportButton", directory / "scan.nrrd")
        assert "would replace scan.xml" in loaded.status
        assert len(read_trajectory(directory / "scan.xml")) == 24


class TestScrolling:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def red_view(loaded):
        run_interpolation(loaded, "Spline")
        return loaded.views["Red"]

    @pytest.mark.parametrize(
        ("index", "caption"),
        [(12, "Projection 13 of 48, at 90.0°: measured."), (13, "at 97.5°: INTERPOLATED by spline interpolation.")],
    )
    def test_caption_states_origin(self, loaded, index, caption):
        select_projection(loaded, index)
        assert caption in get_text(loaded, "View.captionLabel")

    @pytest.mark.parametrize("index", [12, 13])
    def test_frame_marks_interpolated_projections(self, loaded, red_view, index):
        select_projection(loaded, index)
        assert render_layer(red_view.GetLabelLayer()).any() == index % 2

    @pytest.mark.parametrize("index", [12, 13])
    def test_projection_is_shown_head_up(self, loaded, red_view, index):
        select_projection(loaded, index)
        pixels = render_layer(red_view.GetBackgroundLayer())
        row, column = np.unravel_index(pixels.argmax(), pixels.shape)
        assert row > 220
        assert column > 280

    def test_panel_follows_slice_view(self, loaded, red_view):
        red_view.GetSliceNode().JumpSliceByOffsetting(0, 20, 0)
        assert "Projection 21 of 48" in get_text(loaded, "View.captionLabel")
        assert loaded.find_widget("View.viewSlider").value() == 20


class TestEvaluation:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def rmse_text(loaded, directory):
        loaded.select_item("Interpolate.methodBox", "Linear")
        loaded.click("Evaluate.reportButton", directory / "scores.html")
        table = loaded.get_enabled_widget("Evaluate.tableView")
        return dict(zip(table.get_column("Method"), table.get_column("RMSE"), strict=True))["linear"]

    def test_slice_views_show_comparison(self, loaded):
        expected = [loaded.workflow.case.get_node(role) for role in (ORIGINAL, RESTORED, DIFFERENCE)]
        assert [loaded.get_displayed_volumes(view)[0] for view in ("Red", "Green", "Yellow")] == expected

    def test_difference_is_interpolation_error(self, loaded):
        np.testing.assert_allclose(get_voxels(loaded, DIFFERENCE), LINEAR_ERROR, atol=1e-6)

    def test_table_gives_rmse(self, rmse_text):
        assert float(rmse_text) == pytest.approx(np.sqrt(np.mean(LINEAR_ERROR**2)), rel=1e-3)

    def test_report_matches_table(self, rmse_text, directory):
        assert rmse_text in (directory / "scores.html").read_text(encoding="utf-8")

    def test_caption_numbers_held_out_projection(self, loaded):
        select_projection(loaded, 3)
        assert get_text(loaded, "View.captionLabel").startswith("Held-out projection 8.")


class TestSecondScan:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def open_raw_intensities(loaded, directory):
        run_interpolation(loaded, "Linear")
        loaded.click("Evaluate.evaluateButton")
        raw = Projections.from_array(900 * np.exp(-PIXELS[:5]), Detector.create_without_pixel_size((60, 40)))
        write_projections(raw, directory / "raw")
        loaded.get_enabled_widget("Load.airSpin").setValue(900)
        loaded.click("Load.folderButton", directory / "raw")

    def test_air_intensity_gives_line_integrals(self, loaded):
        np.testing.assert_allclose(get_voxels(loaded, MEASURED), PIXELS[:5], atol=1e-6)

    def test_previous_results_are_removed(self, loaded):
        assert count_volumes(loaded) == 1
        assert not loaded.find_widget("Evaluate.tableView").isVisible()

    def test_geometry_of_other_scan_is_rejected(self, loaded, directory):
        loaded.click("Load.geometryButton", directory / "scan.xml")
        assert "5 projections, but the geometry lists 24" in loaded.status
        assert "without a geometry" in get_text(loaded, "Load.summaryLabel")

    @pytest.mark.parametrize(("pixel_mm", "expected"), [(0, "of unknown size"), (0.388, "of 0.388 x 0.388 mm")])
    def test_pixel_size_comes_from_panel(self, loaded, directory, pixel_mm, expected):
        loaded.get_enabled_widget("Load.pixelSpin").setValue(pixel_mm)
        loaded.click("Load.folderButton", directory / "raw")
        assert expected in get_text(loaded, "Load.summaryLabel")


class TestAbortedInterpolation:
    def test_cancel_leaves_only_measured_projections(self, loaded):
        loaded.select_item("Interpolate.methodBox", "Optical flow")
        loaded.click("Interpolate.interpolateButton", wait=False)
        loaded.wait_until_idle(predicate=lambda: count_volumes(loaded) == 2)
        loaded.click("Status.cancelButton")
        assert loaded.status == "Cancelled."
        assert count_volumes(loaded) == 1

    def test_missing_model_is_reported(self, loaded):
        run_interpolation(loaded, "from a file")
        assert "no model file" in loaded.status
        assert not loaded.find_widget("Interpolate.exportButton").isEnabled()


class TestSavedScene:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def saved_voxels(loaded, directory):
        run_interpolation(loaded, "Linear")
        assert loaded.scene.WriteToMRB(str(directory / "scene.mrb"))
        return get_voxels(loaded, INTERPOLATED).copy()

    @pytest.fixture
    def cleared(self, loaded):
        loaded.scene.Clear(False)
        loaded.wait_until_idle()
        return loaded

    @pytest.fixture
    def reopened(self, cleared, directory):
        assert cleared.scene.ReadFromMRB(str(directory / "scene.mrb"), True)
        cleared.wait_until_idle()
        return cleared

    def test_clearing_disables_interpolation(self, cleared):
        assert not cleared.find_widget("Interpolate.interpolateButton").isEnabled()

    def test_projections_keep_their_order(self, reopened, saved_voxels):
        np.testing.assert_array_equal(get_voxels(reopened, INTERPOLATED), saved_voxels)

    def test_geometry_is_restored(self, reopened, directory):
        reopened.click("Interpolate.exportButton", directory / "output.mha")
        assert read_projections(directory / "output.mha").detector == STACK.detector
        trajectory = read_trajectory(directory / "output.xml")
        assert trajectory.degrees[:3].tolist() == [0, 7.5, 15]
        assert trajectory.in_plane_degrees == pytest.approx(0.2)


class TestSimulation:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed_packages(desktop):
        desktop.click("Load.simulateButton")
        return [packages for packages, _ in desktop.installs]

    def test_simulation_installs_only_its_packages(self, installed_packages):
        assert installed_packages == ["torch", ["tifffile>=2026.3.3"]]

    def test_summary_describes_simulated_scan(self, desktop):
        expected = "60 projections, 256 x 192 pixels of 1.552 x 1.552 mm, with a geometry."
        assert get_text(desktop, "Load.summaryLabel") == expected


def test_self_test_passes(desktop):
    desktop.module.ProjectionInterpTest().runTest()
    assert desktop.last_message == "Test passed"
