from dataclasses import replace

import numpy as np
import pytest

from igrt.cli.main import app
from igrt.conebeam.dead_pixels import replace_dead_pixels
from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.geometry import create_centred_grid, create_image_like, get_voxel_points
from igrt.core.projections import Detector, Projections
from igrt.io.volumes import read_volume
from igrt.simulation.cbct import simulate_cbct, write_scan
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import create_torso_phantom
from support.shapes import get_array

RADIUS_MM = 110


def get_radii_mm(image):
    return np.linalg.norm(get_voxel_points(image)[..., :2], axis=-1)


@pytest.fixture(scope="module")
def water_scan():
    grid = create_centred_grid((50, 50, 50), (5, 5, 5), (0, 0, 0))
    hu = 1000 * ((RADIUS_MM - get_radii_mm(grid)) / 5 + 0.5).clip(0, 1) - 1000
    protocol = ScanProtocol(views=120, size=(100, 60), pixel_mm=4, photons=1e6, motion_mm=0, phases=1, physics=True)
    return simulate_cbct(create_image_like(hu, grid), protocol)


@pytest.mark.parametrize(("option", "is_uniform"), [("--correction", True), ("--no-correction", False)])
def test_water_is_uniform_after_correction(water_scan, tmp_path, option, is_uniform):
    write_scan(water_scan, tmp_path / "scan")
    stack, geometry, air = (
        str(tmp_path / f"scan/cbct_{name}") for name in ("projections.mha", "geometry.xml", "air.mha")
    )
    arguments = [stack, geometry, str(tmp_path / "ct.nrrd"), "--air-scan", air, "--spacing", "5", option]
    app(["reconstruct", *arguments], standalone_mode=False)
    image = read_volume(tmp_path / "ct.nrrd")
    hu, rings = get_array(image)[12:-12], get_radii_mm(image)[12:-12] // 20
    assert (max(abs(hu[rings == ring].mean()) for ring in range(5)) < 30) == is_uniform


def test_raw_scan_without_shading_is_unchanged(water_scan):
    stacks = (water_scan.noiseless, replace(water_scan.noiseless, is_raw=True))
    volumes = [get_array(Reconstruction(stack, water_scan.trajectory, None, 8).average()) for stack in stacks]
    np.testing.assert_array_equal(*volumes)


def test_dead_pixels_are_replaced_and_a_wire_is_kept():
    views = np.random.default_rng(0).normal(2, 0.01, (12, 20, 30)).astype(np.float32)
    views[:, :, 15] += 1
    damaged = views.copy()
    damaged[:, :, 4] = damaged[:, 7, 22] = 11
    stack = replace_dead_pixels(Projections.from_array(damaged, Detector.create_centred((30, 20), (1, 1))))
    assert stack.view(3) == pytest.approx(views[3], abs=0.06)


class TestBreathingChest:
    @pytest.fixture(scope="class")
    @staticmethod
    def scan(simulate_torso_scan):
        return simulate_torso_scan(physics=True)

    def test_breathing_signal_is_found(self, scan, create_reconstruction):
        assert np.corrcoef(create_reconstruction(scan).breathing().depth, scan.breathing["diaphragm_mm"])[0, 1] > 0.95

    def test_planning_ct_removes_most_error(self, scan, reconstruction):
        expected = get_array(reconstruction.average())
        uncorrected, corrected = (
            get_array(Reconstruction(stack, scan.trajectory, (56, 42, 36), 6, planning_ct=ct).average()) - expected
            for stack, ct in (
                (replace(scan.projections, is_raw=False), None),
                (scan.projections, create_torso_phantom()),
            )
        )
        is_tissue = np.abs(expected) < 150
        assert np.abs(corrected[is_tissue]).mean() < min(40, np.abs(uncorrected[is_tissue]).mean() / 3)
