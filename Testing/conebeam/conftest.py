from dataclasses import replace

import pytest

from igrt.conebeam.reconstruction import Reconstruction
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import create_torso_phantom

COARSE_PROTOCOL = ScanProtocol(views=330, size=(80, 60), pixel_mm=6.8, photons=1e6, phases=1, lagging=True)


@pytest.fixture(scope="session")
def simulate_torso_scan():
    torso = create_torso_phantom()[::2, ::2, ::2]
    return lambda **overrides: simulate_cbct(torso, replace(COARSE_PROTOCOL, **overrides), seed=3)


@pytest.fixture(scope="session")
def create_reconstruction():
    def create_from_scan(scan, stack=None, device=None):
        return Reconstruction(stack or scan.projections, scan.trajectory, (56, 42, 36), 6, device=device)

    return create_from_scan


@pytest.fixture(scope="session")
def breathing_scan(simulate_torso_scan):
    return simulate_torso_scan()


@pytest.fixture(scope="session")
def reconstruction(create_reconstruction, breathing_scan):
    return create_reconstruction(breathing_scan)
