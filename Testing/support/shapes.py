"""Small images and structures with known geometry."""

from itertools import permutations, product

import numpy as np
import SimpleITK as sitk
from hypothesis import strategies

from igrt.core.geometry import create_centred_grid, create_image_like, get_index_to_physical
from igrt.core.hounsfield import AIR_HU
from igrt.core.origin import Origin
from igrt.core.structures import Structure, StructureSet
from igrt.simulation.phantoms import get_coordinates

ORIENTATION_CODES = ["".join(code) for axes in permutations(("LR", "PA", "SI")) for code in product(*axes)]
ORIENTATIONS = strategies.sampled_from(ORIENTATION_CODES)
SEEDS = strategies.integers(0, 2**32 - 1)


def get_array(image):
    return sitk.GetArrayFromImage(image)


def create_small_ct(size=(24, 20, 8), spacing=(1.5, 2.0, 3.0), centre=(11.0, -7.0, 40.0)):
    """Return a CT of random values, in which any flip or transposition is detectable."""
    voxels = np.random.default_rng(0).integers(-200, 1200, size[::-1]).astype(np.int16)
    voxels[:, :2] = AIR_HU
    return create_image_like(voxels, create_centred_grid(size, spacing, centre))


def create_ball(name, grid, centre, radius):
    x, y, z = get_coordinates(grid)
    mask = (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 <= radius**2
    return Structure.from_mask(name, mask, get_index_to_physical(grid))


def create_block(name, grid, *box):
    mask = np.zeros(grid.GetSize()[::-1], bool)
    mask[box] = True
    return Structure.from_mask(name, mask, get_index_to_physical(grid))


def create_structure_set(grid, *structures, **fields):
    return StructureSet(list(structures), grid, **fields)


def create_edge_case_structures(grid):
    """Return a ring with an island, a structure that overlaps the ring, a single voxel and an empty structure."""
    mask = np.zeros(grid.GetSize()[::-1], bool)
    mask[2:5, 3:17, 4:20] = True
    mask[2:5, 6:14, 7:17] = False
    mask[3, 9:11, 10:13] = True
    return create_structure_set(
        grid,
        Structure.from_mask("Ring", mask, get_index_to_physical(grid), Origin.PROPAGATED),
        create_block("Parotis_ü", grid, *np.s_[1:4, 2:8, 1:9]),
        create_block("Dot", grid, 6, 5, 4),
        create_block("Empty", grid, 0, 0, slice(0)),
    )


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def assert_same_image(first, second):
    """Assert equal voxels and geometry in LPS, regardless of the stored orientation."""
    first, second = (sitk.DICOMOrient(image, "LPS") for image in (first, second))
    np.testing.assert_array_equal(get_array(first), get_array(second))
    np.testing.assert_allclose(get_index_to_physical(first), get_index_to_physical(second), atol=1e-3)
