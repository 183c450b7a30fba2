import numpy as np
import pytest
import slicer

from igrt.conebeam.reconstruction import Reconstruction
from igrt.io.volumes import read_volume
from igrt.scene.conebeam.case import BROWSER, FILLED, UNFILLED
from igrt.scene.volumes import pull_image
from igrt.simulation.cbct import simulate_cbct, write_scan
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import create_torso_phantom
from support.shapes import assert_same_image, get_array


@pytest.fixture(scope="module")
def scan():
    return simulate_cbct(
        create_torso_phantom()[::2, ::2, ::2], ScanProtocol(views=200, size=(56, 40), pixel_mm=10, phases=1)
    )


@pytest.fixture(scope="class")
def status_without_geometry(desktop, scan, directory):
    write_scan(scan, directory / "scan")
    desktop.click("Load.fileButton", directory / "scan/cbct_projections.mha")
    desktop.click("Reconstruct.reconstructButton")
    return desktop.status


@pytest.fixture(scope="class")
def loaded(desktop, status_without_geometry, directory):
    desktop.click("Load.geometryButton", directory / "scan/cbct_geometry.xml")
    desktop.get_enabled_widget("Reconstruct.voxelSpin").setValue(10)
    return desktop


def select_phase(desktop, phase_index):
    desktop.get_enabled_widget("Reconstruct.phaseSlider").setValue(phase_index)
    desktop.wait_until_idle()


def assert_phase_is_displayed(desktop, expected_phases, phase_index):
    for role, images in expected_phases.items():
        actual = slicer.util.arrayFromVolume(desktop.workflow.case.get_node(role))
        np.testing.assert_allclose(actual, get_array(images[phase_index]), atol=1)


class TestPhases:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def expected_phases(loaded, scan):
        loaded.get_enabled_widget("Reconstruct.phasesSpin").setValue(4)
        loaded.select_item("Reconstruct.methodBox", "Residual")
        loaded.click("Reconstruct.reconstructButton")
        reconstruction = Reconstruction(scan.projections, scan.trajectory, None, 10)
        breathing = reconstruction.breathing()
        return {
            role: list(reconstruction.phases(breathing, breathing.bins(4), method))
            for role, method in ((UNFILLED, "binned"), (FILLED, "residual"))
        }

    def test_reconstruction_requires_geometry(self, status_without_geometry):
        assert "needs the scan's geometry" in status_without_geometry

    def test_filled_phases_are_beside_unfilled_phases(self, loaded):
        expected = [loaded.workflow.case.get_node(role) for role in (UNFILLED, FILLED)]
        assert [loaded.get_displayed_volumes(view)[0] for view in ("Red", "Yellow")] == expected

    def test_slider_selects_phase(self, loaded, expected_phases):
        for phase_index in (0, 2, 3, 0):
            select_phase(loaded, phase_index)
            assert_phase_is_displayed(loaded, expected_phases, phase_index)

    def test_play_box_starts_playback(self, loaded):
        loaded.click("Reconstruct.playBox")
        assert loaded.workflow.case.get_node(BROWSER).GetPlaybackActive()
        loaded.click("Reconstruct.playBox")

    @pytest.fixture(scope="class")
    @staticmethod
    def reopened(loaded, directory):
        assert loaded.scene.WriteToMRB(str(directory / "scene.mrb"))
        loaded.scene.Clear(False)
        assert loaded.scene.ReadFromMRB(str(directory / "scene.mrb"), True)
        loaded.wait_until_idle()
        return loaded

    def test_saved_scene_restores_phases(self, reopened, expected_phases):
        select_phase(reopened, 1)
        assert_phase_is_displayed(reopened, expected_phases, 1)

    def test_label_follows_sequence_browser(self, reopened):
        select_phase(reopened, 1)
        reopened.workflow.case.get_node(BROWSER).SelectNextItem()
        reopened.wait_until_idle()
        assert reopened.find_widget("Reconstruct.phaseLabel").text() == "Phase 2"

    @pytest.fixture(scope="class")
    @staticmethod
    def output_directory(reopened, directory):
        reopened.click("Reconstruct.exportButton", directory / "output")
        return directory / "output"

    def test_export_writes_displayed_phase(self, reopened, output_directory):
        select_phase(reopened, 2)
        expected = pull_image(reopened.workflow.case.get_node(FILLED))
        assert_same_image(read_volume(output_directory / "phase_02.nrrd"), expected)

    def test_export_asks_before_replacing(self, reopened, output_directory):
        reopened.click("Reconstruct.exportButton", output_directory)
        assert "would replace" in reopened.status


class TestReplacingResults:
    @pytest.fixture(scope="class")
    @staticmethod
    def phase_count(loaded, directory):
        loaded.get_enabled_widget("Reconstruct.phasesSpin").setValue(3)
        loaded.click("Reconstruct.traceButton", directory / "scan/cbct_breathing.csv")
        return loaded.workflow.reconstructing.get_phase_count()

    @pytest.fixture(scope="class")
    @staticmethod
    def reconstructed(loaded, phase_count):
        loaded.get_enabled_widget("Reconstruct.phasesSpin").setValue(1)
        loaded.click("Reconstruct.reconstructButton")
        return loaded

    def test_trace_gives_requested_phase_count(self, phase_count):
        assert phase_count == 3

    def test_single_volume_replaces_phases(self, reconstructed):
        assert reconstructed.get_displayed_volumes("Red")[0] is reconstructed.workflow.case.get_node(FILLED)
        class_names = [node.GetClassName() for node in reconstructed.scene.GetNodes()]
        assert not any("Sequence" in name and "Storage" not in name for name in class_names)

    def test_new_scan_removes_reconstruction(self, reconstructed, directory):
        reconstructed.click("Load.fileButton", directory / "scan/cbct_noiseless.mha")
        assert sum(node.IsA("vtkMRMLVolumeNode") for node in reconstructed.scene.GetNodes()) == 1
