import numpy as np
import pytest
import SimpleITK as sitk

from igrt.conversion.beam_energy import has_kilovoltage_bone
from igrt.conversion.checks import check_mvct
from igrt.core.geometry import create_image_like
from igrt.core.header import DESCRIPTION, is_megavoltage
from igrt.errors import SafetyCheckError
from igrt.io.volumes import read_volume
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner
from support.shapes import create_small_ct, get_array


def simulate_without_header(kvct, slice_count=20, **settings):
    mvct = simulate_mvct(kvct, Scanner(matrix=220, pixel_mm=1.4, views=100, **settings), slices=slice_count).mvct
    return create_image_like(get_array(mvct), mvct)


@pytest.mark.parametrize("orientation", ["LPS", "ASR"])
def test_check_mvct_rejects_kvct_without_header(day, orientation):
    with pytest.raises(SafetyCheckError, match="bone is too bright"):
        check_mvct(sitk.DICOMOrient(create_image_like(get_array(day.planning), day.planning), orientation))


def test_real_cts_are_kilovoltage(data):
    paths = [data / "kvct/test/head_neck_flt_001.nrrd", *data.glob("organs/test/*_ct.nrrd")]
    assert [has_kilovoltage_bone(read_volume(path)) for path in paths] == [True] * 28


@pytest.mark.parametrize("settings", [{"noise_hu": 3}, {"noise_hu": 80}, {"offset_hu": -130}, {"offset_hu": 130}])
def test_mvct_is_accepted_at_any_noise_or_drift(day, settings):
    assert not has_kilovoltage_bone(simulate_without_header(day.planning, **settings))


@pytest.mark.parametrize("metal_hu", [3071, 10_000])
def test_mvct_with_spinal_rods_is_accepted(day, metal_hu):
    x, y, _ = get_coordinates(day.planning)
    voxels = np.where(np.hypot(abs(x) - 15, y - 30) < 3, metal_hu, get_array(day.planning)).astype(np.int16)
    assert not has_kilovoltage_bone(simulate_without_header(create_image_like(voxels, day.planning)))


@pytest.mark.parametrize("background_hu", [0, 1700])
def test_mvct_of_phantom_with_dense_inserts_is_accepted(background_hu):
    inserts = [Sphere((x, y, 0), 30, 1800) for x in (-60, 0, 60) for y in (-45, 45)]
    assert not has_kilovoltage_bone(
        simulate_without_header(create_cylinder_phantom(200, background_hu, spheres=inserts), 8)
    )


@pytest.mark.parametrize("size", [(1, 2, 1), (3, 3, 1), (24, 20, 8)])
def test_tiny_image_gives_no_evidence(size):
    assert not has_kilovoltage_bone(create_small_ct(size))


def test_ctrue_image_set_is_megavoltage():
    assert is_megavoltage({DESCRIPTION: "CTrue Image Set"})
