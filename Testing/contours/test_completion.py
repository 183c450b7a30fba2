import numpy as np
import pytest
import SimpleITK as sitk

from igrt.contours.completion import complete_ct
from igrt.core.geometry import is_same_grid
from igrt.core.header import MODEL, get_header


@pytest.fixture(scope="module")
def completed(day, converted):
    return complete_ct(converted, day.planning, day.transform)


def test_completed_ct_is_on_planning_grid(day, completed):
    assert is_same_grid(completed, day.planning)
    assert MODEL in get_header(completed)


def test_unscanned_slices_are_planning_ct(day, completed):
    assert np.array_equal(sitk.GetArrayFromImage(completed)[:12], sitk.GetArrayFromImage(day.planning)[:12])


def test_lost_tissue_is_air(day, completed):
    today = sitk.Resample(day.kv_truth, day.planning, day.transform.GetInverse(), sitk.sitkLinear, -1000)
    today_hu, planned_hu, hu = (sitk.GetArrayFromImage(each)[28:58] for each in (today, day.planning, completed))
    is_lost = (planned_hu > -200) & (today_hu < -900)
    assert is_lost.sum() > 1000
    assert hu[is_lost].mean() < -850
    assert np.abs(hu - today_hu)[today_hu > -500].mean() < 30
