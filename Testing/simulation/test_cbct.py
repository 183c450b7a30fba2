from dataclasses import replace

import numpy as np
import pytest

from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.options import ProtocolName
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.phantoms import create_cylinder_phantom
from igrt.simulation.protocol import PROTOCOLS, ScanProtocol
from igrt.simulation.torso import create_torso_phantom
from support.shapes import get_array


@pytest.fixture(scope="module")
def paper_scan():
    protocol = replace(PROTOCOLS[ProtocolName.PAPER], views=12, size=(64, 64), pixel_mm=9.6)
    return simulate_cbct(create_torso_phantom(), protocol, device="cpu")


@pytest.fixture(scope="module")
def water_scan():
    protocol = ScanProtocol(views=20, size=(32, 8), pixel_mm=2, motion_mm=0, photons=10_000, phases=1)
    return simulate_cbct(create_cylinder_phantom(100, 0), protocol, device="cpu")


def test_paper_protocol_cycles_through_six_phases(paper_scan):
    assert paper_scan.breathing["diaphragm_mm"] == pytest.approx([20, 11.25, 1.25, 0, 1.25, 11.25] * 2)


def test_diaphragm_moves_by_requested_amplitude(paper_scan):
    inhale_mm, exhale_mm = (
        np.flatnonzero(get_array(paper_scan.phases[index])[:, 55, 62] < BODY_THRESHOLD_HU)[0] * 2 for index in (0, 3)
    )
    assert exhale_mm - inhale_mm == pytest.approx(20, abs=2)


def test_spine_is_static(paper_scan):
    inhaled, exhaled = (get_array(paper_scan.phases[index]) for index in (0, 3))
    assert np.abs(inhaled - exhaled)[:, 93, 88].max() < 30


def test_line_integral_matches_water_thickness(water_scan):
    assert water_scan.noiseless.view(3)[4, 16] == pytest.approx(2, abs=0.02)


def test_noise_matches_photon_statistics(water_scan):
    noise = np.array([water_scan.projections.view(index) - water_scan.noiseless.view(index) for index in range(20)])
    assert noise[:, :, 12:20].std() == pytest.approx((10_000 * np.exp(-2)) ** -0.5, rel=0.1)
