import numpy as np
import pytest
import SimpleITK as sitk

from igrt.conversion.checks import check_hounsfield, check_mvct
from igrt.core.geometry import create_image_like
from igrt.core.header import MODALITY, set_header
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.volumes import read_volume
from support.shapes import get_array


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda hu: hu + 1024, "air reads about 0"),
        (lambda hu: hu + 1000, "air reads about 0"),
        (lambda hu: hu - 1024, "air reads about -2000"),
        (lambda hu: np.where(hu > 1000, np.nan, hu), "NaN"),
        (lambda hu: (hu + 1024) / 3000, "no air near -1000"),
        (lambda hu: np.abs(hu + 1000) ** 0.8, "may be an MR"),
    ],
)
def test_check_mvct_rejects_non_hu_values_even_with_force(day, corrupt, reason):
    with pytest.raises(IgrtError, match=reason):
        check_mvct(create_image_like(corrupt(get_array(day.mvct).astype(np.float32)), day.mvct), force=True)


def test_check_mvct_rejects_mr_header(day):
    with pytest.raises(IgrtError, match="modality MR"):
        check_mvct(set_header(sitk.Image(day.mvct), {MODALITY: "MR"}), force=True)


def test_check_mvct_accepts_kvct_only_with_force(day):
    with pytest.raises(SafetyCheckError, match="is a kVCT"):
        check_mvct(day.planning)
    assert check_mvct(day.planning, force=True) is None


def test_check_mvct_accepts_converted_image_only_with_force(converted):
    with pytest.raises(SafetyCheckError, match="already converted"):
        check_mvct(converted)
    assert check_mvct(converted, force=True) is None


def test_check_hounsfield_accepts_real_cts(data):
    paths = [*data.glob("kvct/*/*.nrrd"), *data.glob("parotid/openkbp/*_ct.nrrd")]
    assert [check_hounsfield(read_volume(path), path.name) for path in paths] == [None] * 31
