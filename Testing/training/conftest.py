import numpy as np
import pytest

from igrt.core.projections import Detector, Projections
from igrt.io.volumes import write_volume
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.scanner import Scanner


@pytest.fixture(scope="session")
def site_scanner():
    return Scanner(matrix=320, offset_hu=45, shading=0.2, noise_peak=0.3, slice_correlation=0.5)


@pytest.fixture(scope="session")
def site_directories(day, site_scanner, tmp_path_factory):
    """The MVCT and kVCT directories of a site. The file names contain patient names."""
    directory = tmp_path_factory.mktemp("site")
    for index, z_mm in enumerate((-40, -10, 20)):
        mvct = simulate_mvct(day.planning, site_scanner, index, (0, 0, z_mm), 5).mvct
        write_volume(mvct, directory / f"mv/Smith{index}.nrrd")
        write_volume(day.planning[:, :, 20 + 12 * index : 26 + 12 * index], directory / f"kv/Jones{index}/ct.nii.gz")
    return directory / "mv", directory / "kv"


@pytest.fixture(scope="session")
def create_stack():
    """A function that returns projections of a pattern which moves by one pixel in each projection."""

    def create_moving_pattern(projection_count):
        y, x = np.indices((32, 32))
        projections = [np.sin((x + step) * 0.7) + np.cos((y - step) * 0.6) for step in range(projection_count)]
        return Projections.from_array(np.array(projections), Detector.create_centred((32, 32), (1, 1)))

    return create_moving_pattern
