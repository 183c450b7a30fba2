import numpy as np
import pytest
import SimpleITK as sitk

from igrt.conversion.quality import measure_quality, select_measured_slices
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.hounsfield import AIR_HU
from igrt.errors import IgrtError
from support.shapes import get_array


def test_constant_offset_has_analytic_metrics(day):
    truth = day.kv_truth[:, :, 10:13]
    brighter = create_image_like(get_array(truth) + np.int16(10), truth)
    figures = measure_quality(truth, brighter, truth).figures
    assert (figures["mvct"]["mae_hu"], figures["mvct"]["ssim"]) == pytest.approx((0, 1))
    assert figures["converted"]["mae_hu"] == pytest.approx(10)
    assert figures["converted"]["psnr_db"] == pytest.approx(40, abs=0.7)
    assert figures["converted"]["fat_mean_hu"] == pytest.approx(figures["mvct"]["fat_mean_hu"] + 10)


def test_conversion_improves_metrics_against_registered_reference(day, converted):
    before, after, _ = measure_quality(
        day.mvct[:, :, ::6], converted[:, :, ::6], day.planning, day.transform
    ).figures.values()
    assert after["nselfssim"] < before["nselfssim"]
    assert after["muscle_sd_hu"] < before["muscle_sd_hu"]
    assert after["contrast_to_noise"] > before["contrast_to_noise"]
    assert after["ssim"] > before["ssim"]


def test_erased_tissue_increases_mae(day):
    truth = day.kv_truth[:, :, 10:13]
    halved = get_array(truth).copy()
    halved[..., :256] = AIR_HU
    assert measure_quality(truth, create_image_like(halved, truth), truth).figures["converted"]["mae_hu"] > 400


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "ILP"])
def test_long_scan_is_subsampled_from_inferior_end(orientation):
    grid = create_centred_grid((4, 5, 131), (1, 1, 2), (0, 0, 0))
    scan = sitk.DICOMOrient(
        create_image_like(np.arange(131, dtype=np.int16).repeat(20).reshape(131, 5, 4), grid), orientation
    )
    selected = sitk.DICOMOrient(select_measured_slices(scan), "LPS")
    assert get_array(selected)[:, 0, 0].tolist() == list(range(0, 131, 3))
    assert (selected.GetOrigin(), selected.GetSpacing()) == (grid.GetOrigin(), (1, 1, 6))


def test_measure_quality_rejects_different_grids(day):
    with pytest.raises(IgrtError, match="not on the MVCT's grid"):
        measure_quality(day.mvct, day.planning)


def test_measure_quality_rejects_reference_without_overlap(day, converted):
    with pytest.raises(IgrtError, match="does not overlap"):
        measure_quality(day.mvct, converted, day.planning, sitk.TranslationTransform(3, (0, 0, 500)))
