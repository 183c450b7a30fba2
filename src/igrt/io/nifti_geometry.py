"""Reading the geometry of NIfTI files whose sform ITK rejects or applies only in part."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.errors import IgrtError

NIFTI_SUFFIXES = (".nii", ".nii.gz")
_MAX_SKEW_DEGREES = 0.25
_PERMISSIVE_VARIABLE = "ITK_NIFTI_SFORM_PERMISSIVE"
_RAS_TO_LPS = np.diag([-1, -1, 1])
_SCANNER_CODE = "1"
_environment_lock = threading.Lock()


def read_nifti_information(reader: sitk.ImageFileReader, path: Path) -> None:
    """Read the header into ``reader``, accepting rounding error. Only ``read_nifti_image`` has the right axes."""
    with _set_sform_policy(is_permissive=True):
        reader.ReadImageInformation()
    if not _is_sform_corrected(reader):
        return
    axes = _get_sform_axes(reader)
    axes /= np.linalg.norm(axes, axis=0)
    skew_degrees = np.degrees(np.arcsin(np.abs(axes.T @ axes - np.eye(3)).max().clip(max=1)))
    is_rounding_error = skew_degrees <= _MAX_SKEW_DEGREES
    if reader.GetMetaData("qform_code") == "0":
        if not is_rounding_error:
            raise IgrtError(
                f"The sform of {path} is sheared by {skew_degrees:.1f} degrees. "
                "Resample the image to an orthogonal grid."
            )
    elif not is_rounding_error or reader.GetMetaData("sform_code") != _SCANNER_CODE:
        with _set_sform_policy(is_permissive=False):  # ITK then uses the qform
            reader.ReadImageInformation()


def read_nifti_image(reader: sitk.ImageFileReader) -> sitk.Image:
    """Read the voxels, after ``read_nifti_information``."""
    is_corrected = _is_sform_corrected(reader)
    with _set_sform_policy(is_corrected):
        image = reader.Execute()
    if image.GetDimension() == 3 and is_corrected:
        # ITK's correction can mirror or permute the axes, so compute the nearest orthogonal matrix here.
        axes = _RAS_TO_LPS @ _get_sform_axes(reader)
        left, _, right = np.linalg.svd(axes / np.linalg.norm(axes, axis=0))
        image.SetDirection((left @ right).ravel().tolist())
    if image.GetDimension() == 3 and _has_only_sform(reader):
        # ITK takes the spacing from pixdim, which some writers leave at 1. Others store an sform of unit vectors.
        scales = np.linalg.norm(_get_sform_axes(reader), axis=0)
        ratios = scales / [abs(float(reader.GetMetaData(f"pixdim[{axis}]"))) or 1 for axis in (1, 2, 3)]
        if not np.allclose(ratios, 1, atol=2e-3) and not np.allclose(scales, 1, atol=2e-3):
            image.SetSpacing((ratios * image.GetSpacing()).tolist())
    return image


def _has_only_sform(reader: sitk.ImageFileReader) -> bool:
    codes = [reader.GetMetaData(key) for key in ("qform_code", "sform_code") if reader.HasMetaDataKey(key)]
    return len(codes) == 2 and codes[0] == "0" and int(codes[1]) > 0


def _is_sform_corrected(reader: sitk.ImageFileReader) -> bool:
    return bool(reader.HasMetaDataKey("ITK_sform_corrected") and reader.GetMetaData("ITK_sform_corrected") == "YES")


def _get_sform_axes(reader: sitk.ImageFileReader) -> np.ndarray:
    return np.array([reader.GetMetaData(f"srow_{axis}").split()[:3] for axis in "xyz"], float)


@contextmanager
def _set_sform_policy(is_permissive: bool) -> Iterator[None]:
    """Set whether ITK orthogonalises an sform. SimpleITK exposes this only as an environment variable."""
    with _environment_lock:
        previous_value = os.environ.get(_PERMISSIVE_VARIABLE)
        showed_warnings = sitk.ProcessObject.GetGlobalWarningDisplay()
        os.environ[_PERMISSIVE_VARIABLE] = "ON" if is_permissive else "OFF"
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        try:
            yield
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(showed_warnings)
            if previous_value is None:
                del os.environ[_PERMISSIVE_VARIABLE]
            else:
                os.environ[_PERMISSIVE_VARIABLE] = previous_value
