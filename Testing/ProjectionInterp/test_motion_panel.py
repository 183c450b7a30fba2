import numpy as np
import pytest

from igrt.core.header import POSITION
from igrt.io.volumes import read_volume
from igrt.scene.conebeam.case import ITV, MOTION_TABLE, TARGET_CONTOURS, TARGET_POINT
from igrt.scene.segmentations import get_segment_names
from igrt.simulation.cbct import simulate_cbct, write_scan
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import TUMOUR_MM, create_torso_phantom


def get_axial_range_mm(desktop):
    return float(desktop.workflow.case.get_node(MOTION_TABLE).GetCellText(2, 1))


class TestMotion:
    @pytest.fixture(scope="class")
    @staticmethod
    def measured(desktop, directory):
        protocol = ScanProtocol(views=240, size=(100, 56), pixel_mm=5.4, phases=1, motion_mm=12, photons=0)
        write_scan(simulate_cbct(create_torso_phantom()[::2, ::2, ::2], protocol), directory / "scan")
        desktop.click("Load.fileButton", directory / "scan/cbct_projections.mha")
        desktop.click("Load.geometryButton", directory / "scan/cbct_geometry.xml")
        desktop.get_enabled_widget("Reconstruct.voxelSpin").setValue(4)
        desktop.get_enabled_widget("Reconstruct.phasesSpin").setValue(4)
        desktop.select_item("Reconstruct.methodBox", "Residual")
        desktop.select_item("Reconstruct.positionBox", "Head first, supine")
        desktop.click("Reconstruct.reconstructButton")
        desktop.click("Motion.pointButton")
        desktop.workflow.case.get_node(TARGET_POINT).AddControlPoint(*np.multiply(TUMOUR_MM, (-1, -1, 1)) - (0, 0, 8))
        desktop.click("Motion.exportButton", directory / "motion")
        return desktop

    def test_point_gives_range_and_itv(self, measured):
        assert 4 < get_axial_range_mm(measured) < 12
        assert "ITV" in get_segment_names(measured.workflow.case.get_node(ITV)).values()

    def test_export_records_position(self, measured, directory):
        assert read_volume(directory / "motion/mip.nrrd").GetMetaData(POSITION) == "HFS"
        assert (directory / "motion/dicom/contours.dcm").is_file()

    def test_visible_segment_is_the_target(self, measured):
        expected_mm, case = get_axial_range_mm(measured), measured.workflow.case
        contours = case.get_node(ITV)
        for key, name in get_segment_names(contours).items():
            contours.GetDisplayNode().SetSegmentVisibility(key, name == "GTV_Phase0")
        case.set_node(TARGET_CONTOURS, contours)
        measured.click("Motion.measureButton")
        assert get_axial_range_mm(measured) == pytest.approx(expected_mm, abs=0.5)
