import gzip
import os
import struct

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.geometry import get_corners, get_index_to_physical
from igrt.errors import IgrtError
from igrt.io.image_files import read_image_file
from support.shapes import ORIENTATION_CODES, create_small_ct

CT = create_small_ct()


def write_nifti(directory, image=CT, codes=(0, 2), sform_error=0, pixdim=None, name="a.nii"):
    """``codes`` are qform_code and sform_code. ``sform_error`` is added to the 3 x 4 sform."""
    sitk.WriteImage(image, directory / "clean.nii")
    content = bytearray((directory / "clean.nii").read_bytes())
    struct.pack_into("<2h", content, 252, *codes)
    sform = np.reshape(struct.unpack_from("<12f", content, 280), (3, 4)) + sform_error
    struct.pack_into("<12f", content, 280, *sform.ravel())
    if pixdim:
        struct.pack_into("<3f", content, 80, *pixdim)
    (directory / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return directory / name


def create_sform_error(shear=0.0, shift_mm=0.0):
    return np.array([(0, 0, 0, -shift_mm), (0, 0, shear, 0), (0, 0, 0, 0)])


@pytest.mark.parametrize(("name", "codes"), [("a.nii", (0, 2)), ("a.nii.gz", (1, 1))])
def test_rounded_sform_keeps_geometry_in_every_orientation(tmp_path, name, codes):
    random = np.random.default_rng(0)
    for orientation in ORIENTATION_CODES:
        image = sitk.DICOMOrient(CT, orientation)
        path = write_nifti(tmp_path, image, codes, random.uniform(-0.002, 0.002, (3, 4)), name=name)
        np.testing.assert_allclose(get_corners(read_image_file(path)), get_corners(image), atol=0.15)


def test_rounded_sform_is_read_without_side_effects(tmp_path, capfd):
    environment = dict(os.environ)
    read_image_file(write_nifti(tmp_path, sform_error=create_sform_error(0.002)))
    assert (dict(os.environ), capfd.readouterr().err) == (environment, "")


@pytest.mark.parametrize("codes", [(1, 1), (1, 2)])
def test_rounding_does_not_change_choice_between_sform_and_qform(tmp_path, codes):
    exact, rounded = (
        read_image_file(write_nifti(tmp_path, codes=codes, sform_error=create_sform_error(shear, shift_mm=10)))
        for shear in (0, 0.002)
    )
    assert rounded.GetOrigin() == exact.GetOrigin()


def test_sheared_sform_is_rejected(tmp_path):
    with pytest.raises(IgrtError, match=r"sheared by 11\.3 degrees"):
        read_image_file(write_nifti(tmp_path, sform_error=create_sform_error(0.6)))


def test_sform_overrides_default_pixdim(tmp_path):
    image = read_image_file(write_nifti(tmp_path, pixdim=(1, 1, 1)))
    np.testing.assert_allclose(get_index_to_physical(image), get_index_to_physical(CT), atol=1e-4)
