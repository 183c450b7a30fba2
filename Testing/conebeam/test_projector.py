import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given, settings

from igrt.conebeam.projector import Projector
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.simulation.phantoms import get_coordinates
from support.shapes import ORIENTATIONS, SEEDS

GRID = create_centred_grid((110, 120, 90), (2, 1.8, 2.5), (4, -3, 6))
DETECTOR = Detector.create_centred((130, 100), (3, 3.5))
SD_MM = 16


def create_gaussian_volume(centre):
    squared_distance = sum((axis - origin) ** 2 for axis, origin in zip(get_coordinates(GRID), centre, strict=True))
    return create_image_like(np.exp(-squared_distance / (2 * SD_MM**2)).astype(np.float32), GRID)


def compute_analytic_projection(centre, degrees, source_mm, detector_mm, offset_u, offset_v):
    """The calculation uses RTK's axes, in which (L, P, S) is (x, -z, y)."""
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    u, v = np.meshgrid(DETECTOR.get_pixel_positions(0) + offset_u, DETECTOR.get_pixel_positions(1) + offset_v)
    rays = np.stack([u * cos - detector_mm * sin, v, -u * sin - detector_mm * cos], -1)
    to_centre = np.array([centre[0] - source_mm * sin, centre[2], -centre[1] - source_mm * cos])
    distance = np.linalg.norm(np.cross(rays, to_centre), axis=-1) / np.linalg.norm(rays, axis=-1)
    return np.sqrt(2 * np.pi) * SD_MM * np.exp(-(distance**2) / (2 * SD_MM**2))


@settings(max_examples=25)
@given(SEEDS, ORIENTATIONS)
def test_projector_matches_analytic_line_integrals(seed, orientation):
    rng = np.random.default_rng(seed)
    centre = rng.uniform(-45, 45, 3)
    geometry = rng.uniform((-360, 800, 1300, -60, -20), (720, 1100, 1600, 60, 20))
    projector = Projector(sitk.DICOMOrient(create_gaussian_volume(centre), orientation), DETECTOR)
    actual = projector.project_view(Trajectory(*geometry[:, None]), 0).numpy()
    expected = compute_analytic_projection(centre, *geometry)
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_projector_on_gpu_matches_cpu():
    volume = create_gaussian_volume((20, 9, -30))
    trajectory = Trajectory.create_circular(np.array([33]))
    cpu, gpu = (Projector(volume, DETECTOR, device).project_view(trajectory, 0) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.cpu(), cpu, atol=1e-2)
