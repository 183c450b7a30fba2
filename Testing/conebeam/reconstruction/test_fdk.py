import numpy as np
import pytest
import SimpleITK as sitk

from igrt.conebeam.projector import Projector
from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.hounsfield import BODY_THRESHOLD_HU, WATER_PER_MM
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.simulation.phantoms import get_coordinates
from support.shapes import get_array

DETECTOR = Detector.create_centred((96, 64), (4.0, 4.0))
BALL_CENTRE_MM = (50, -30, 20)  # left, anterior and superior
EVEN_DEGREES = np.arange(0, 360, 2.0)


def create_phantom(radii_mm=(105, 80)):
    """Return the attenuation of an elliptical water cylinder that contains a ball of 1000 HU."""
    grid = create_centred_grid((110, 90, 70), (3, 3, 3), (0, 0, 0))
    x, y, z = get_coordinates(grid)
    water = ((1 - np.hypot(x / radii_mm[0], y / radii_mm[1])) * 20 + 0.5).clip(0, 1)
    distance_mm = np.sqrt(sum((axis - centre) ** 2 for axis, centre in zip((x, y, z), BALL_CENTRE_MM, strict=True)))
    ball = ((16 - distance_mm) / 6).clip(0, 1)
    return create_image_like((WATER_PER_MM * (water + ball)).astype(np.float32), grid)


def project_volume(volume, trajectory, detector=DETECTOR):
    projector = Projector(volume, detector)
    return Projections(len(trajectory), detector, lambda index: projector.project_view(trajectory, index).numpy())


def reconstruct_volume(stack, trajectory, **options):
    return Reconstruction(stack, trajectory, (60, 50, 20), 4, **options).average()


def get_water_hu(image):
    x, y, z = get_coordinates(image)
    is_outside_ball = np.hypot(x - BALL_CENTRE_MM[0], y - BALL_CENTRE_MM[1]) > 25
    return get_array(image)[(np.hypot(x / 90, y / 66) < 1) & is_outside_ball & (np.abs(z) < 30)]


def find_ball_centre(image):
    return image.TransformContinuousIndexToPhysicalPoint(np.argwhere(get_array(image) > 500).mean(0)[::-1])


def create_flexing_trajectory(degrees):
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    return Trajectory(degrees, 1000 + 3 * sin, 1500 - 4 * sin, 9 * sin, 7 * cos)


TRAJECTORIES = {
    "full fan": Trajectory.create_circular(EVEN_DEGREES),
    "half fan": Trajectory.create_circular(EVEN_DEGREES, offset_u_mm=0.4 * 384),
    "half fan to the right": Trajectory.create_circular(EVEN_DEGREES, offset_u_mm=-0.4 * 384),
    "short scan": Trajectory.create_circular(np.arange(20, 223, 2.0)),
    "short scan backwards through 360": Trajectory.create_circular(np.arange(100, -103, -2.0) % 360),
    "both 0 and 360": Trajectory.create_circular(np.arange(0, 361, 3.0)),
    "uneven": Trajectory.create_circular(np.r_[0:90:0.7, 90:360:3]),
    "gantry flex": create_flexing_trajectory(EVEN_DEGREES),
}
FULL_FAN = TRAJECTORIES["full fan"]


@pytest.fixture(scope="module", params=TRAJECTORIES)
def image(request):
    trajectory = TRAJECTORIES[request.param]
    return reconstruct_volume(project_volume(create_phantom(), trajectory), trajectory)


@pytest.fixture(scope="module", params=["full fan", "half fan", "short scan", "gantry flex"])
def rtk_comparison(request):
    """Our reconstruction of RTK's projections, and RTK's reconstruction of them as an array."""
    from support import rtk

    trajectory = TRAJECTORIES[request.param]
    views, _ = rtk.project_volume(create_phantom(), DETECTOR, trajectory)
    image = reconstruct_volume(Projections.from_array(views, DETECTOR), trajectory)
    return image, rtk.reconstruct_fdk(views, DETECTOR, trajectory, image * 0)[0]


@pytest.fixture(scope="module")
def binned_image():
    """From a fine, off-centre detector, with half the default attenuation of water."""
    stack = project_volume(create_phantom() / 2, FULL_FAN, Detector((301, 203), (1.1, 1.1), (-160, -108)))
    return reconstruct_volume(stack, FULL_FAN, water_per_mm=WATER_PER_MM / 2)


def test_fdk_gives_uniform_zero_in_water(image):
    assert abs(get_water_hu(image).mean()) < 5
    assert get_water_hu(image).std() < 12


def test_fdk_preserves_position(image):
    assert find_ball_centre(image) == pytest.approx(BALL_CENTRE_MM, abs=1)


def test_fdk_matches_rtk(rtk_comparison):
    image, expected = rtk_comparison
    assert np.sqrt(np.mean((get_array(image) - expected)[expected > BODY_THRESHOLD_HU] ** 2)) < 10


def test_fdk_preserves_laterality_of_rtk_projections(rtk_comparison):
    image, _ = rtk_comparison
    mirrored = (-BALL_CENTRE_MM[0], *BALL_CENTRE_MM[1:])
    assert image[image.TransformPhysicalPointToIndex(BALL_CENTRE_MM)] > 800
    assert image[image.TransformPhysicalPointToIndex(mirrored)] <= 800


def test_fdk_corrects_truncation():
    reconstruction = Reconstruction(project_volume(create_phantom((160, 110)), FULL_FAN), FULL_FAN, (64, 64, 4), 4)
    profile = get_array(reconstruction.average())[1, 32][reconstruction.field_mask[1, 32]]
    assert len(profile) > 60
    assert np.abs(profile).max() < 60


def test_water_per_mm_sets_hu_scale(binned_image):
    assert abs(get_water_hu(binned_image).mean()) < 5


def test_pixel_binning_preserves_position(binned_image):
    assert find_ball_centre(binned_image) == pytest.approx(BALL_CENTRE_MM, abs=0.7)


def test_average_is_centred_on_isocentre(binned_image):
    assert isinstance(binned_image, sitk.Image)
    assert binned_image.GetOrigin() == (-118, -98, -38)
