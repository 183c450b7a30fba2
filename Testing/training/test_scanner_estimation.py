from dataclasses import replace

import numpy as np
import pytest

from igrt.errors import IgrtError
from igrt.training.datasets.site_scans import read_site_scans
from igrt.training.scanner_estimation import estimate_scanner
from support.shapes import get_array


@pytest.fixture(scope="module")
def blocks(site_directories):
    return [scans.blocks for scans in read_site_scans(*site_directories)]


@pytest.fixture(scope="module")
def estimate(blocks):
    return estimate_scanner(*blocks)


def test_estimate_scanner_recovers_offset(estimate):
    calibration, *_ = estimate
    site_hu, expected_hu = calibration.curve[1]
    assert site_hu - expected_hu == pytest.approx(45, abs=6)


def test_estimate_scanner_recovers_shading(estimate):
    calibration, *_ = estimate
    assert calibration.shading == pytest.approx(-0.18 / 2.07, abs=0.03)


def test_estimate_scanner_recovers_slice_correlation(estimate):
    _, scanner, *_ = estimate
    assert scanner.slice_correlation == pytest.approx(0.5, abs=0.08)


def test_estimate_scanner_leaves_default_scanner_uncorrected(day, blocks):
    mv, kv = blocks
    default_block = replace(mv[0], hu=get_array(day.mvct)[10:18, 100:400, 120:390])
    calibration = estimate_scanner([default_block], kv)[0]
    assert np.abs(np.diff(calibration.curve)).max() < 2
    assert abs(calibration.shading) < 0.005


def test_estimate_scanner_uses_own_planning_ct(day, blocks):
    hu = get_array(day.mvct)[6:22, 100:400, 120:390]
    mv = replace(blocks[0][0], patient="same", hu=np.where(hu > -500, hu + 14, hu))
    kv = replace(blocks[1][0], patient="same", hu=get_array(day.planning))
    calibration, *_, notes = estimate_scanner([mv], [kv])
    assert calibration.curve[2][0] - calibration.curve[2][1] == pytest.approx(14, abs=3)
    assert any("1 patients against their planning CT" in note for note in notes)


def test_estimate_scanner_shrinks_uncertain_offset(day, blocks):
    mv, kv = blocks
    hu = get_array(day.mvct)[10:18, 100:400, 120:390]
    shifted_block = replace(mv[0], patient="unpaired", hu=np.where(hu > -500, hu + 25, hu))
    limb = replace(kv[0], patient="other", hu=kv[0].hu[:2, :90, :])
    site_hu, expected_hu = estimate_scanner([shifted_block], [limb])[0].curve[2]
    assert 12 < site_hu - expected_hu < 35


def test_estimate_scanner_rejects_swapped_scans(blocks):
    mv, kv = blocks
    with pytest.raises(IgrtError, match="swapped"):
        estimate_scanner(kv, mv)
