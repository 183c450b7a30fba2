from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from igrt.conversion.methods import choose_method
from igrt.conversion.metrics import compute_soft_tissue_mask
from igrt.conversion.streaming import RegisteredPlan, convert
from igrt.core.correction import CalibrationSource, Correction
from igrt.core.geometry import create_image_like
from igrt.core.header import PATIENT, get_correction, get_header, set_header
from igrt.errors import IgrtError, SafetyCheckError
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import simulate_treatment_day
from support.shapes import ORIENTATIONS, get_array

MATCHED = Scanner(matrix=320, views=100)
DRIFTED = replace(MATCHED, offset_hu=-130, cupping_hu=35)


@pytest.fixture(scope="module")
def days(day):
    return {
        scanner: simulate_treatment_day(day.planning, day.planning_contours, shrink=0.3, slices=8, scanner=scanner)
        for scanner in (MATCHED, DRIFTED)
    }


def convert_with_plan(day, generator, planning=None):
    return convert(day.mvct, generator, planning=planning or day.planning, transform=day.transform)


def measure_soft_tissue_error(image, day):
    truth = get_array(day.kv_truth)
    return np.sqrt(np.mean((get_array(image) - truth)[compute_soft_tissue_mask(truth)].astype(float) ** 2))


def estimate_correction(generator, mvct, day=None):
    return generator.prepare_stack(mvct, day and RegisteredPlan(day.planning, day.transform)).correction


def test_plan_calibration_approaches_matched_scanner(days, generator):
    matched, drifted = (measure_soft_tissue_error(convert_with_plan(day, generator), day) for day in days.values())
    assert drifted < 1.15 * matched


def test_tissue_calibration_approaches_matched_scanner(days, generator):
    matched, drifted = (measure_soft_tissue_error(convert(day.mvct, generator), day) for day in days.values())
    assert drifted < 1.4 * matched


def test_calibration_can_be_disabled(days):
    converted = convert(days[DRIFTED].mvct, choose_method(calibrate=False))
    assert measure_soft_tissue_error(converted, days[DRIFTED]) > 100
    assert get_correction(get_header(converted)).source == CalibrationSource.NONE


def test_header_records_correction(days, generator):
    correction = get_correction(get_header(convert_with_plan(days[DRIFTED], generator)))
    assert correction.source == CalibrationSource.PLANNING_CT
    assert correction.offset_hu == pytest.approx(-133, abs=5)
    assert correction.gain_percent == pytest.approx(-13, abs=2)
    assert 8 < correction.cupping_hu < 25  # a head is half as wide as the phantom that defines cupping_hu


@pytest.mark.parametrize("has_plan", [False, True])
def test_matched_scanner_is_not_corrected(days, generator, has_plan):
    day = days[MATCHED]
    correction = estimate_correction(generator, day.mvct, day if has_plan else None)
    assert correction == Correction(CalibrationSource.PLANNING_CT if has_plan else CalibrationSource.TISSUE)


def test_plan_anatomy_is_not_copied(days, generator):
    """The plan has larger glands, and here also fat in place of the tongue and a bone in the airway."""
    day = days[DRIFTED]
    x, y, _ = get_coordinates(day.planning)
    voxels = get_array(day.planning)
    voxels[:, np.hypot(x, y + 43)[0] < 20] = -100
    voxels[:, np.hypot(x, y + 5)[0] < 12] = 800
    usual, changed = (
        get_array(convert_with_plan(day, generator, planning))
        for planning in (day.planning, create_image_like(voxels, day.planning))
    )
    soft_tissue = compute_soft_tissue_mask(get_array(day.kv_truth))
    assert np.percentile(np.abs(usual - changed)[soft_tissue], 99) <= 5
    assert changed[get_array(day.kv_truth) < -990].mean() < -985


def test_shrunken_gland_keeps_its_outline(days, generator):
    day = days[DRIFTED]
    hu, truth = get_array(convert_with_plan(day, generator)), get_array(day.kv_truth)
    planned = get_array(sitk.Resample(day.planning, day.mvct, day.transform, sitk.sitkLinear, -1000))
    vacated = compute_soft_tissue_mask(truth) & (truth < -75) & (planned > -30)
    assert vacated.sum() > 300
    assert hu[vacated].mean() == pytest.approx(truth[vacated].mean(), abs=15)


@pytest.mark.parametrize("hu", [-120, 0, 45])
def test_phantom_is_not_calibrated_without_plan(generator, hu):
    inserts = [Sphere((70, 0, 0), 28, hu - 140), Sphere((-70, 0, 0), 28, hu + 140)]
    scan = simulate_mvct(create_cylinder_phantom(200, hu, 24, inserts), DRIFTED)
    assert estimate_correction(generator, scan.mvct).source == CalibrationSource.NONE


def test_mismatched_plan_falls_back_on_tissue(days, generator):
    day = days[DRIFTED]
    far_away = replace(day, transform=sitk.TranslationTransform(3, (0, 0, 900)))
    assert estimate_correction(generator, day.mvct, far_away).source == CalibrationSource.TISSUE


@settings(max_examples=6)
@given(ORIENTATIONS)
def test_correction_does_not_depend_on_storage_order(days, generator, orientation):
    day = days[DRIFTED]
    stored = replace(day, planning=sitk.DICOMOrient(day.planning, orientation))
    expected = estimate_correction(generator, day.mvct, day)
    assert estimate_correction(generator, sitk.DICOMOrient(day.mvct, orientation), stored) == expected


def test_convert_requires_transform_with_plan(day, generator):
    with pytest.raises(IgrtError, match="transform is required"):
        convert(day.mvct, generator, planning=day.planning)


def test_convert_rejects_plan_of_other_patient(days, generator):
    day = days[MATCHED]
    mvct, planning = (
        set_header(sitk.Image(image), get_header(image) | {PATIENT: patient})
        for image, patient in ((day.mvct, "a" * 16), (day.planning, "b" * 16))
    )
    with pytest.raises(SafetyCheckError, match="different patient"):
        convert(mvct, generator, planning=planning, transform=day.transform)


@given(st.sampled_from(CalibrationSource), st.integers(-220, 220), st.integers(-300, 300), st.integers(0, 400))
def test_correction_text_round_trips(source, offset_hu, gain_permille, artefact_hu):
    correction = Correction(source, offset_hu, gain_permille / 10, -offset_hu, artefact_hu)
    assert Correction.parse_text(correction.format_text()) == correction
