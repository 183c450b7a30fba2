import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from igrt.cli.main import app
from igrt.conebeam.motion import measure_motion
from igrt.core.geometry import create_centred_grid, create_image_like, get_index_to_physical, get_voxel_points
from igrt.core.header import DESCRIPTION, POSITION, set_header
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from igrt.io.phase_files import read_phases
from igrt.io.volumes import open_scan, read_volume, write_volume
from support.dicom import list_conformance_errors
from support.shapes import get_array

GRID = create_centred_grid((50, 40, 44), (2.5, 2.5, 3), (0, 0, 0))
POINTS = get_voxel_points(GRID)
RADIUS_MM, WALL_MM = 8, 30
PATH_MM = np.array([(5, 1, -9), (5.4, -0.7, -1.2), (6.1, -2, 7.3), (5.3, 0.4, 0.5)])
TARGET_CC = 4 / 3 * np.pi * RADIUS_MM**3 / 1000


def create_phase(*centres_mm):
    """Return lung with spheres, beside a static chest wall with ribs."""
    x, _, z = np.moveaxis(POINTS, -1, 0)
    depths_mm = [x - WALL_MM, *(RADIUS_MM - np.linalg.norm(POINTS - centre, axis=-1) for centre in centres_mm)]
    ribs = (5 - np.hypot(x - WALL_MM - 5, z % 24 - 12)) / 2.5 + 0.5
    hu = -800 + 840 * (np.max(depths_mm, 0) / 2.5 + 0.5).clip(0, 1) + 900 * ribs.clip(0, 1)
    return create_image_like((hu + np.random.default_rng(0).normal(0, 15, hu.shape)).astype(np.int16), GRID)


@pytest.fixture(scope="module")
def phases():
    return [create_phase(centre) for centre in PATH_MM]


def test_point_gives_path_and_volume(phases):
    motion = measure_motion(phases, PATH_MM[0] + (3, -2, 3))
    assert motion.path_mm == pytest.approx(PATH_MM, abs=0.3)
    assert motion.target.volume_cc == pytest.approx(TARGET_CC, rel=0.12)


def test_contour_gives_same_range_in_any_storage_order(phases):
    mask = np.linalg.norm(POINTS - PATH_MM[0], axis=-1) < RADIUS_MM
    target = Structure.from_mask("GTV", mask, get_index_to_physical(GRID))
    motion = measure_motion([sitk.DICOMOrient(phase, "IRA") for phase in phases], target)
    assert motion.range_mm == pytest.approx(np.ptp(PATH_MM, axis=0), abs=0.3)


def test_itv_covers_positions_between_phases(phases):
    motion = measure_motion(phases[::2], PATH_MM[0])
    length_mm = np.linalg.norm(PATH_MM[2] - PATH_MM[0])
    assert motion.itv.volume_cc == pytest.approx(TARGET_CC + np.pi * RADIUS_MM**2 * length_mm / 1000, rel=0.15)


def test_target_in_noiseless_air_is_tracked():
    depths_mm = [RADIUS_MM - np.linalg.norm(POINTS - centre, axis=-1) for centre in PATH_MM[:2]]
    phases = [create_image_like(1000 * (depth / 2.5 + 0.5).clip(0, 1) - 1000, GRID) for depth in depths_mm]
    assert measure_motion(phases, PATH_MM[0]).path_mm == pytest.approx(PATH_MM[:2], abs=0.3)


def test_target_that_leaves_the_scan_is_reported():
    with pytest.raises(IgrtError, match="in phase 1"):
        measure_motion([create_phase((0, 0, 40)), create_phase((0, 0, 63))], (0, 0, 40))


def test_target_on_chest_wall_does_not_follow_ribs():
    path_mm = np.array([(WALL_MM - 5, 0, z) for z in (-10, 1, 9)])
    motion = measure_motion([create_phase(centre) for centre in path_mm], path_mm[0] - (2, 0, 0))
    assert motion.range_mm == pytest.approx((0, 0, 19), abs=0.5)
    assert "touches other tissue" in motion.notes[0]


@pytest.mark.parametrize(
    ("point", "message"),
    [((35, 0, 12), "bone"), ((-30, 0, 0), "No mass"), ((52, 0, 0), "No mass"), ((500, 0, 0), "must be between")],
)
def test_point_outside_target_is_rejected(phases, point, message):
    with pytest.raises(IgrtError, match=message):
        measure_motion(phases, point)


@pytest.mark.parametrize(("centres", "message"), [([], "nothing"), ([(5, 1, -25), (5, 1, 10)], "several")])
def test_lost_target_is_reported(phases, centres, message):
    with pytest.raises(IgrtError, match=f"{message} .* in phase 1"):
        measure_motion([phases[0], create_phase(*centres)], PATH_MM[0])


def run_motion(phases, header, directory, *options):
    for index, phase in enumerate(phases):
        write_volume(set_header(sitk.Image(phase), header), directory / f"phases/phase_{index:02}.nrrd")
    point = map(str, PATH_MM[0])
    app(
        ["motion", str(directory / "phases"), str(directory / "out"), "--point", *point, *options],
        standalone_mode=False,
    )
    return directory / "out"


class TestCommand:
    @pytest.fixture(scope="class")
    @staticmethod
    def output(phases, tmp_path_factory):
        return run_motion(phases, {POSITION: "FFP"}, tmp_path_factory.mktemp("motion"), "--dicom")

    def test_mid_position_is_sharp(self, output):
        expected = get_array(create_phase(PATH_MM.mean(0))).astype(float)
        is_near = np.linalg.norm(POINTS - PATH_MM.mean(0), axis=-1) < 2 * RADIUS_MM
        mid, average = (get_array(read_volume(output / f"{name}.nrrd")) for name in ("mid_position", "average"))
        assert (mid - expected)[is_near].std() < (average - expected)[is_near].std() / 3

    def test_dicom_has_one_frame_and_the_position(self, output):
        paths = [min(directory.iterdir()) for directory in (output / "dicom").iterdir() if directory.is_dir()]
        datasets = list(map(pydicom.dcmread, paths))
        assert len({dataset.SeriesInstanceUID for dataset in datasets}) == len(PATH_MM) + 3
        assert len({(each.FrameOfReferenceUID, each.StudyInstanceUID) for each in datasets}) == 1
        assert {dataset.PatientPosition for dataset in datasets} == {"FFP"}
        assert list_conformance_errors(paths[0]) == list_conformance_errors(output / "dicom/contours.dcm") == []

    def test_dicom_itv_is_on_the_path(self, output):
        itv = read_contours(output / "dicom/contours.dcm", open_scan(output / "dicom/phase_02")).structures[0]
        assert itv.centroid == pytest.approx((PATH_MM[0] + PATH_MM[2]) / 2, abs=1)

    def test_released_phases_name_no_side(self, phases, tmp_path, capsys):
        output = run_motion(phases[::2], {DESCRIPTION: "4D-CBCT, learned"}, tmp_path, "--json")
        assert json.loads(capsys.readouterr().out)["axes"] == "room"
        assert "Posterior" not in (output / "report.html").read_text(encoding="utf-8")

    def test_dicom_requires_position(self, phases, tmp_path):
        with pytest.raises(IgrtError, match="left and right"):
            run_motion(phases, {POSITION: "unknown"}, tmp_path, "--dicom")


def test_missing_phase_is_rejected(tmp_path):
    for number in (0, 1, 3):
        (tmp_path / f"phase_{number:02}.nrrd").touch()
    with pytest.raises(IgrtError, match="every phase once"):
        read_phases(tmp_path)
