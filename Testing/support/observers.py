"""Simulated observers, and studies filled with their readings."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.contours.consensus import stack_masks
from igrt.core.geometry import create_centred_grid, create_image_like, get_index_to_physical, shift_origin
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.core.origin import Origin
from igrt.core.structures import Structure
from igrt.simulation.phantoms import get_coordinates
from igrt.study.creation import PreparedCase, Rules, write_study
from igrt.study.folder import ImageGeometry, StudyCase
from igrt.study.readings import Readings


def create_simulated_observer(gland, grid):
    """Return a function that contours ``gland`` with a smooth random error of SD ``sd_mm`` and a bias ``bias_mm``."""
    lattice = get_index_to_physical(grid)
    spacing = np.array(grid.GetSpacing()[::-1])
    (mask,), start_index = stack_masks([gland.resample_to_grid(grid)], lattice, np.ceil(8 / spacing).astype(int))
    signed_distance_mm = ndimage.distance_transform_edt(mask, spacing) - ndimage.distance_transform_edt(~mask, spacing)

    def draw_contour(rng, sd_mm, bias_mm=0):
        error = ndimage.gaussian_filter(rng.normal(size=mask.shape), 6 / spacing, mode="wrap")
        contour_mask = signed_distance_mm + error * (sd_mm / error.std()) + bias_mm > 0
        return Structure.from_mask(gland.name, contour_mask, shift_origin(lattice, start_index[::-1]), Origin.SIMULATED)

    return draw_contour


def create_small_patient():
    """Return the image of an elliptical body with 2 mm pixels, and its two parotids."""
    grid = create_centred_grid((90, 60, 16), (2, 2, 3), (30, -20, 100))
    x, y, z = get_coordinates(grid)
    body = np.broadcast_to(np.hypot((x - 30) / 80, (y + 20) / 55) < 1, (16, 60, 90))
    glands = [
        Structure.from_mask(name, (x - x_mm) ** 2 + (y + 20) ** 2 + (z - 100) ** 2 < 14**2, get_index_to_physical(grid))
        for name, x_mm in zip(DEFAULT_STRUCTURES, (80, -20), strict=True)
    ]
    return create_image_like(np.where(body, 40, -1000).astype(np.int16), grid), glands


def create_test_study(output_directory, images, conditions, observers, **rules):
    """Write a study. ``images`` maps each case name to the image that all conditions use."""
    prepared_cases = []
    for name, image in images.items():
        geometry = ImageGeometry.from_image(image, {})
        case = StudyCase(
            name=name,
            patient=0,
            codes={},
            place=geometry,
            planning=geometry,
            to_planning=np.eye(4).tolist(),
            days=0,
            notes=[],
        )
        prepared_cases.append(PreparedCase(case, name, dict.fromkeys(conditions, sitk.Cast(image, sitk.sitkInt16))))
    return write_study(prepared_cases, dict.fromkeys(conditions, ""), Rules(observers, **rules), output_directory)


def submit_simulated_readings(study, glands, sd_mm, seed=0, skip=()):
    """Submit every reading except the ``(case, observer, condition)`` in ``skip``. ``sd_mm`` is by condition."""
    rng = np.random.default_rng(seed)
    biases = rng.normal(0, 0.4, len(study.observers))
    for case in study.read_key().cases:
        grid = case.place.create_grid()
        draw_functions = [create_simulated_observer(gland, grid) for gland in glands]
        for observer, bias in zip(study.observers, biases, strict=True):
            for condition, code in case.codes.items():
                if (case.name, observer, condition) not in skip:
                    contours = [draw_contour(rng, sd_mm[condition], bias) for draw_contour in draw_functions]
                    Readings(study, observer).submit(code, contours, grid, float(rng.gamma(20, 12)))
