import numpy as np
import pytest

from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.header import POSITION, get_header
from igrt.core.projections import Projections
from igrt.core.trajectory import Trajectory
from igrt.io.vendor_files import read_patient_position
from support.shapes import get_array


@pytest.mark.parametrize(
    ("position", "is_feet_first", "sign", "offset_degrees"),
    [("FFS", True, -1, 0), ("HFP", False, 1, 180), ("FFP", True, -1, 180)],
)
def test_turned_patient_gives_same_volume_and_breathing(
    breathing_scan, reconstruction, position, is_feet_first, sign, offset_degrees
):
    """Turning the patient is equivalent to turning the gantry and the detector."""
    stack, step = breathing_scan.projections, -1 if is_feet_first else 1
    turned_stack = Projections(stack.count, stack.detector, lambda index: stack.view(index)[::step, ::step].copy())
    trajectory = Trajectory.create_circular(sign * breathing_scan.trajectory.degrees + offset_degrees)
    turned = Reconstruction(turned_stack, trajectory, (56, 42, 36), 6, patient_position=position)
    volume = turned.average()
    assert np.abs(get_array(volume) - get_array(reconstruction.average())).mean() < 1
    assert turned.breathing().depth == pytest.approx(reconstruction.breathing().depth, abs=0.01)
    assert get_header(volume)[POSITION] == position


def test_missing_position_is_recorded(reconstruction):
    assert get_header(reconstruction.average())[POSITION] == "unknown"
    assert "may be swapped" in reconstruction.notes[0]


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        ("<PatientPosition> ffs </PatientPosition>", "FFS"),
        ("<PatientOrientation>HeadFirstProne</PatientOrientation>", "HFP"),
        ("<PatientPosition>HFDL</PatientPosition>", None),
        ("<SAD>1000</SAD>", None),
    ],
)
def test_position_is_read_from_geometry(tmp_path, element, expected):
    (path := tmp_path / "Scan.xml").write_text(f"<Scan>{element}</Scan>")
    assert read_patient_position(path) == expected
