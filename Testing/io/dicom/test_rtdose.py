import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from igrt.core.dose import Dose
from igrt.core.geometry import get_voxel_points
from igrt.errors import AmbiguousInputError, IgrtError
from igrt.io.doses import read_dose, write_dose
from support.commands import run_command
from support.dicom import list_conformance_errors, run_tool, write_rtdose, write_rtplan, write_rtstruct

GRADIENT = np.array([0.1, 0.2, 0.3])
ONES = np.ones((3, 4, 5))
POSITION = np.array([5.0, -7, 20])
ORIENTATIONS = {"HFS": (1, 1), "FFS": (-1, 1), "HFP": (-1, -1), "FFP": (1, -1)}


def write_ramp(path, signs=(1, 1), offsets=(0, 4, 8), stored_offsets=None):
    """Write 30 Gy plus ``GRADIENT`` times the LPS position."""
    row, column = np.diag([*signs, 0])[:2]
    frames, rows, columns = np.meshgrid(offsets, 3 * np.arange(4), 2 * np.arange(5), indexing="ij")
    points = POSITION + np.stack([columns, rows, frames], -1) @ [row, column, np.cross(row, column)]
    stored_offsets = offsets if stored_offsets is None else stored_offsets
    return write_rtdose(
        path,
        30 + points @ GRADIENT,
        POSITION,
        stored_offsets,
        ImageOrientationPatient=[*row.tolist(), *column.tolist()],
    )


def assert_ramp(image):
    assert sitk.GetArrayFromImage(image) == pytest.approx(30 + get_voxel_points(image) @ GRADIENT, abs=1e-3)


@given(
    st.sampled_from(list(ORIENTATIONS.values())),
    st.lists(st.sampled_from([1, 2, 2.5, 3.7, 5]), min_size=1, max_size=4),
    st.sampled_from([1, -1]),
)
def test_dose_keeps_patient_coordinates(tmp_path_factory, signs, steps, direction):
    path = write_ramp(tmp_path_factory.mktemp("dose") / "RD.dcm", signs, direction * np.cumsum([0, *steps]))
    assert_ramp(read_dose(path).image)


@pytest.mark.parametrize("position", ORIENTATIONS)
def test_absolute_frame_offsets(tmp_path, position):
    signs = ORIENTATIONS[position]
    z_mm = POSITION[2] + np.prod(signs) * np.array([0, 4, 8])
    assert_ramp(read_dose(write_ramp(tmp_path / "RD.dcm", signs, stored_offsets=z_mm)).image)


def test_relative_units_are_rejected(tmp_path):
    with pytest.raises(IgrtError, match="must be in Gy"):
        read_dose(write_rtdose(tmp_path / "RD.dcm", ONES, DoseUnits="RELATIVE"))


def test_beam_doses_are_summed_once(tmp_path):
    write_rtplan(tmp_path / "RP.dcm", 33)
    paths = [write_rtdose(tmp_path / f"RD{beam}.dcm", ONES, (2 * beam, 0, 0), beam=beam) for beam in (1, 2)]
    shutil.copy(paths[0], tmp_path / "copy.dcm")
    for path in (tmp_path, paths[1], tmp_path / "copy.dcm"):
        dose = read_dose(path)
        assert (dose.fraction_count, dose.values[0, 0].tolist()) == (33, pytest.approx([1, 2, 2, 2, 2, 1]))


def test_missing_beam_is_rejected(tmp_path):
    write_rtplan(tmp_path / "RP.dcm", 33)
    with pytest.raises(IgrtError, match=r"beams \[2\] are missing"):
        read_dose(write_rtdose(tmp_path / "RD.dcm", ONES, beam=1))


def test_plan_dose_is_not_added_to_its_beams(tmp_path):
    write_rtdose(tmp_path / "beam.dcm", ONES, beam=1)
    write_rtdose(tmp_path / "plan.dcm", 3 * ONES)
    assert read_dose(tmp_path).values.max() == pytest.approx(3)


def test_session_dose_is_scaled_to_plan(tmp_path):
    write_rtplan(tmp_path / "RP.dcm", 30)
    dose = read_dose(write_rtdose(tmp_path / "RD.dcm", 2 * ONES, DoseSummationType="FRACTION_SESSION"))
    assert dose.values.max() == pytest.approx(60)


def test_doses_with_one_uid_stay_distinct(tmp_path):
    paths = [write_rtdose(tmp_path / f"{gy}.dcm", gy * ONES, SOPInstanceUID="1.2.3") for gy in (1, 2)]
    assert [read_dose(path).values.max() for path in paths] == pytest.approx([1, 2])
    with pytest.raises(AmbiguousInputError):
        read_dose(tmp_path)


def test_dvh_rejects_unrelated_frame(tmp_path):
    dose_path = write_rtdose(tmp_path / "RD.dcm", ONES, FrameOfReferenceUID="1.2.4")
    contours_path = write_rtstruct(tmp_path / "RS.dcm", {"a": [[(0, 0, z), (5, 0, z), (5, 5, z)] for z in (0, 2, 4)]})
    with pytest.raises(IgrtError, match="different frames of reference"):
        run_command(f"dvh {dose_path} {contours_path}")


def test_ct_is_not_read_as_dose(tmp_path, day):
    sitk.WriteImage(day.planning[:9, :9, :9], tmp_path / "ct.nrrd")
    with pytest.raises(IgrtError, match="Give a dose in Gy"):
        read_dose(tmp_path / "ct.nrrd")


@pytest.mark.parametrize("storage_order", ["LPS", "RPI", "LPI"])
def test_written_dose_is_read_back(tmp_path, storage_order):
    dose = Dose(sitk.DICOMOrient(read_dose(write_ramp(tmp_path / "in/RD.dcm")).image, storage_order))
    write_dose(dose, tmp_path / "out.dcm")
    assert_ramp(read_dose(tmp_path / "out.dcm").image)
    assert list_conformance_errors(tmp_path / "out.dcm") == []
    run_tool("plastimatch", "convert", "--input", tmp_path / "out.dcm", "--output-dose-img", tmp_path / "out.mha")
    assert_ramp(sitk.ReadImage(tmp_path / "out.mha"))
