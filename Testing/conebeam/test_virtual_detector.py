"""Detector rotations, source offsets and collimation. RTK computes the projections and the reference values."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from igrt.conebeam.detector_pose import DetectorPoses
from igrt.conebeam.interpolation import interpolate
from igrt.conebeam.interpolation.baselines import interpolate_linear
from igrt.conebeam.interpolation.evaluation import hold_out_views
from igrt.conebeam.projector import Projector
from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.simulation.phantoms import get_coordinates
from support.shapes import SEEDS, get_array

DETECTOR = Detector.create_centred((48, 40), (7.0, 7.0))
DEGREES = np.arange(0, 360, 6.0)
SINE = np.sin(np.radians(DEGREES))
NOISE = np.random.default_rng(0).normal(size=(4, len(DEGREES)))
BALL_CENTRE_MM = (25, -15, 10)
SHADOW_LINE_INTEGRAL = 9
TERMS = {
    "calibration": {
        "in_plane_degrees": 0.1 * NOISE[0] % 360,
        "out_of_plane_degrees": 0.1 * NOISE[1] % 360,
        "source_offset_u_mm": 0.3 * NOISE[2],
        "source_offset_v_mm": 0.3 * NOISE[3],
    },
    "in plane": {"in_plane_degrees": 30 + 4 * NOISE[0]},
    "portrait": {"in_plane_degrees": 270},
    "out of plane": {"out_of_plane_degrees": 3 + 5 * SINE},
    "source offsets": {"source_offset_u_mm": 100, "offset_u_mm": -50, "source_offset_v_mm": 25 + 10 * NOISE[0]},
    "half fan": {"offset_u_mm": 115, "in_plane_degrees": 3},
    "collimation": {"jaw_u_low_mm": 85, "jaw_u_high_mm": 88 + 3 * SINE, "jaw_v_high_mm": 55, "in_plane_degrees": 4},
    "half fan by collimation": {"jaw_u_low_mm": 35},
}


def create_trajectory(**terms):
    columns = {name: np.zeros(len(DEGREES)) + value for name, value in terms.items()}
    return replace(Trajectory.create_circular(DEGREES), **columns)


def create_random_trajectory(seed):
    low = (0, 900, 1400, -20, -20, -30, -180, -50, -50, 20, 20, 20, 20)
    high = (360, 1100, 1600, 20, 20, 30, 180, 50, 50, 120, 120, 120, 120)
    return Trajectory(*np.random.default_rng(seed).uniform(low, high, (3, 13)).T)


def compute_ball_distances(image):
    offsets = (axis - centre for axis, centre in zip(get_coordinates(image), BALL_CENTRE_MM, strict=True))
    return np.sqrt(sum(offset**2 for offset in offsets))


def get_water_mask(image):
    x, y, z = get_coordinates(image)
    return (np.hypot(x, y) < 50) & (np.abs(z) < 20) & (compute_ball_distances(image) > 28)


@pytest.fixture(scope="module")
def rtk():
    from support import rtk

    return rtk


@pytest.fixture(scope="module")
def phantom():
    """The attenuation of a water cylinder that contains a ball of 1000 HU."""
    grid = create_centred_grid((34, 34, 44), (5, 5, 5), (0, 0, 0))
    x, y, _ = get_coordinates(grid)
    water = ((65 - np.hypot(x, y)) / 14 + 0.5).clip(0, 1)
    ball = ((20 - compute_ball_distances(grid)) / 12).clip(0, 1)
    return create_image_like((WATER_PER_MM * (water + ball)).astype(np.float32), grid)


@pytest.fixture(scope="module")
def scans(rtk, phantom):
    """The projections and the trajectory for each key of ``TERMS``."""
    scans = {}
    for name, terms in TERMS.items():
        trajectory = create_trajectory(**terms)
        views, _ = rtk.project_volume(phantom, DETECTOR, trajectory)
        views[rtk.mask_collimation(np.ones_like(views), DETECTOR, trajectory) == 0] = SHADOW_LINE_INTEGRAL
        scans[name] = (views, trajectory)
    return scans


@pytest.fixture(scope="module")
def images(scans):
    return {
        name: Reconstruction(Projections.from_array(views, DETECTOR), trajectory, (30, 30, 14), 5).average()
        for name, (views, trajectory) in scans.items()
    }


@pytest.mark.parametrize("name", TERMS)
def test_reconstruction_gives_zero_in_water(images, name):
    water_hu = get_array(images[name])[get_water_mask(images[name])]
    assert np.sqrt(np.mean(water_hu**2.0)) < 12


@pytest.mark.parametrize("name", TERMS)
def test_reconstruction_preserves_position(images, name):
    weights = (get_array(images[name]) - 200.0).clip(0)
    centre = [(weights * axis).sum() / weights.sum() for axis in get_coordinates(images[name])]
    assert centre == pytest.approx(BALL_CENTRE_MM, abs=0.4)


@pytest.mark.parametrize("name", ["calibration", "source offsets"])
def test_reconstruction_matches_rtk(rtk, scans, images, name):
    views, trajectory = scans[name]
    expected, _ = rtk.reconstruct_fdk(views, DETECTOR, trajectory, images[name] * 0)
    assert np.sqrt(np.mean((get_array(images[name]) - expected)[expected > -100] ** 2)) < 15


def test_field_mask_ends_at_jaw(scans):
    views, trajectory = scans["collimation"]
    reconstruction = Reconstruction(Projections.from_array(views, DETECTOR), trajectory, (3, 3, 31), 5)
    heights_mm = 5 * (np.flatnonzero(reconstruction.field_mask[:, 1, 1]) - 15)
    assert (heights_mm.min(), heights_mm.max()) == (-75, 45)  # the last whole pixel before 55 mm


@settings(max_examples=15)
@given(SEEDS)
def test_projection_matrices_match_rtk(rtk, seed):
    trajectory = create_random_trajectory(seed)
    geometry = rtk.create_geometry(trajectory)
    expected = [rtk.itk.array_from_matrix(geometry.GetMatrix(index)) for index in range(len(trajectory))]
    np.testing.assert_allclose(trajectory.compute_projection_matrices(), expected, atol=1e-6)


@settings(max_examples=15)
@given(SEEDS)
def test_measured_pixels_match_rtk_collimation(rtk, seed):
    trajectory = create_random_trajectory(seed)
    masks = rtk.mask_collimation(np.ones((len(trajectory), *DETECTOR.size[::-1])), DETECTOR, trajectory)
    bounds = DetectorPoses.from_geometry(DETECTOR, trajectory).measured_bounds
    for mask, ((left, right), (top, bottom)) in zip(masks, bounds, strict=True):
        assert mask[top : bottom + 1, left : right + 1].all()
        assert mask[max(top - 1, 0) : bottom + 2, max(left - 1, 0) : right + 2].sum() > 0.9 * mask.sum()


def test_projector_matches_rtk_with_raised_source(rtk, phantom):
    trajectory = create_trajectory(source_offset_v_mm=40 * SINE).select_projections(np.array([10, 45]))
    expected, _ = rtk.project_volume(phantom, DETECTOR, trajectory)
    actual = Projector(phantom, DETECTOR).project_views(trajectory, np.arange(2)).numpy()
    assert np.sqrt(np.mean((actual - expected)[:, 4:-4] ** 2)) < 0.01


def test_projector_rejects_rotated_detector(phantom):
    with pytest.raises(ValueError, match="in_plane_degrees"):
        Projector(phantom, DETECTOR).project_view(create_trajectory(in_plane_degrees=1), 0)


@pytest.mark.parametrize("name", ["in plane", "portrait", "collimation"])
def test_interpolated_projections_match_their_geometry(rtk, phantom, scans, name):
    views, trajectory = scans[name]
    stack, doubled = interpolate(Projections.from_array(views, DETECTOR), interpolate_linear, trajectory)
    indices = np.arange(1, 120, 30)
    targets = doubled.select_projections(indices)
    expected, _ = rtk.project_volume(phantom, DETECTOR, targets)
    errors = np.array([stack.view(index) for index in indices.tolist()]) - expected
    assert np.abs(errors[:, 8:-11, 8:-8]).max() < 0.12


def test_held_out_projection_is_interpolated_at_its_pose(scans):
    views, trajectory = scans["in plane"]
    held_out = hold_out_views(Projections.from_array(views, DETECTOR), 2, trajectory)[:6]
    errors = np.array([view.interpolate_with(interpolate_linear) - view.read_measured() for view in held_out])
    assert np.abs(errors[:, 8:-8, 8:-8]).max() < 0.15


def test_interpolate_keeps_terms():
    trajectory = create_trajectory(
        in_plane_degrees=np.resize([359, 3], 60), source_offset_u_mm=2, jaw_v_low_mm=np.resize([50, np.inf], 60)
    )
    _, doubled = interpolate(Projections(60, DETECTOR, np.zeros), interpolate_linear, trajectory)
    np.testing.assert_array_equal(doubled.table[::2], trajectory.table)
    midpoints = np.column_stack([doubled.in_plane_degrees % 360, doubled.source_offset_u_mm, doubled.jaw_v_low_mm])
    assert (midpoints[1::2] == (1, 2, 50)).all()
