import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.projections import Detector, Projections
from igrt.errors import IgrtError
from igrt.io.projection_files import read_projections
from igrt.io.projection_output import write_projections
from support.shapes import get_array

PIXELS = np.random.default_rng(0).integers(0, 60000, (12, 5, 7)).astype(np.uint16)
FLOAT_PIXELS = (PIXELS / 7).astype(np.float32)


def load_pixels(stack):
    return np.stack([stack.view(index) for index in range(stack.count)])


def write_stack(pixels, path):
    write_projections(Projections.from_array(pixels, Detector.create_centred((7, 5), (0.776, 0.5))), path)
    return path


@pytest.fixture(params=["a.mha", "a.nrrd", "a.tif", "directory"])
def stack_path(tmp_path, request):
    return write_stack(FLOAT_PIXELS, tmp_path / request.param)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd", "a.nhdr", "a.tif"])
def test_read_projections_reads_itk_output(tmp_path, name, compress):
    image = sitk.GetImageFromArray(PIXELS)
    image.SetSpacing((0.5, 0.25, 1))
    image.SetOrigin((-1.5, -0.5, 0))
    sitk.WriteImage(image, tmp_path / name, compress)
    stack = read_projections(tmp_path / name)
    np.testing.assert_array_equal(load_pixels(stack), PIXELS)
    assert (*stack.detector.pixel_mm, *stack.detector.origin_mm) == pytest.approx((0.5, 0.25, -1.5, -0.5))


def test_stack_round_trips(stack_path):
    stack = read_projections(stack_path)
    np.testing.assert_array_equal(load_pixels(stack), FLOAT_PIXELS)
    assert (*stack.detector.pixel_mm, *stack.detector.origin_mm) == pytest.approx((0.776, 0.5, -2.328, -1))


def test_written_stack_is_readable_by_itk(stack_path):
    files = sorted(stack_path.iterdir()) if stack_path.is_dir() else stack_path
    np.testing.assert_array_equal(get_array(sitk.ReadImage(files)), FLOAT_PIXELS)


def test_read_projections_accepts_str(stack_path):
    assert read_projections(str(stack_path)).count == len(PIXELS)


@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd"])
def test_uncompressed_stack_is_read_lazily(tmp_path, monkeypatch, name):
    monkeypatch.setattr("igrt.core.limits.MAX_VOXELS", 100)
    sitk.WriteImage(sitk.GetImageFromArray(PIXELS), tmp_path / name)
    np.testing.assert_array_equal(read_projections(tmp_path / name).view(11), PIXELS[11])


def test_read_projections_sorts_files_in_natural_order(tmp_path):
    for number, projection in enumerate(PIXELS, start=1):
        sitk.WriteImage(sitk.GetImageFromArray(projection), tmp_path / f"Proj{number}.png")
    (tmp_path / "geometry.xml").write_text("")
    np.testing.assert_array_equal(load_pixels(read_projections(tmp_path)), PIXELS)


def test_read_projections_rejects_nan(tmp_path):
    path = write_stack(np.where(PIXELS > 59000, np.nan, 1), tmp_path / "a.mha")
    with pytest.raises(IgrtError, match="NaN"):
        load_pixels(read_projections(path))


def test_read_projections_rejects_truncated_file(tmp_path):
    path = write_stack(FLOAT_PIXELS, tmp_path / "a.mha")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(IgrtError, match="is truncated"):
        read_projections(path)
