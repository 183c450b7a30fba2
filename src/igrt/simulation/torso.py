"""A synthetic chest in kV HU at end-exhale, with a 15 mm tumour low in the right lung.

It is not derived from patient data.
"""

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.hounsfield import AIR_HU
from igrt.simulation.phantom_builder import FAT_HU, MUSCLE_HU, PhantomBuilder

LUNG_HU = -830
TUMOUR_MM = (-78.0, 15.0, -15.0)


def create_torso_phantom(seed: int = 0) -> sitk.Image:
    grid = create_centred_grid((176, 128, 150), (2, 2, 2), (0, 0, 0))
    body = PhantomBuilder(grid, seed)
    rng = np.random.default_rng(seed)
    skin = body.create_ellipsoid((0, 0, 0), (162, 114, 900))
    body.paint_shape(skin, FAT_HU)
    body.paint_shape(skin - 9, MUSCLE_HU)
    wall = body.create_ellipsoid((0, 0, -70), (143, 96, 225))
    ribs = 5.5 - np.abs((body.z - 0.4 * body.y.clip(max=60)) % 30 - 15)
    body.paint_bone(
        np.minimum(np.minimum(4 - np.abs(wall), ribs), np.minimum(body.z + 95, body.midline_distance - 14)), 2
    )

    domes = body.create_ellipsoid((55, -8, -135), (105, 110, 100))
    heart = np.where(
        body.is_left,
        body.create_ellipsoid((15, -25, -15), (62, 50, 55)),
        body.create_ellipsoid((0, -22, -15), (38, 45, 52)),
    )
    cavity = np.minimum(wall - 6, body.midline_distance - 20)
    organs = np.maximum(domes, heart)
    excluded = np.maximum(organs, -110 - body.z)
    lungs = np.minimum(cavity, -excluded)
    body.paint_shape(lungs, LUNG_HU + 25 * body.create_texture(40))
    for _ in range(14):  # vessels, from the hilum outwards
        end = rng.uniform((50, -70, -70), (125, 75, 110)).tolist()
        body.paint_shape(np.minimum(body.create_tube((22, 5, 30), end, rng.uniform(1, 2.5)), lungs), MUSCLE_HU)
    tumour = body.create_ellipsoid((-TUMOUR_MM[0], *TUMOUR_MM[1:]), (7.5, 7.5, 7.5))
    body.paint_shape(np.where(body.is_left, -9, tumour), MUSCLE_HU)
    body.paint_shape(body.create_tube((0, 5, 50), (0, 0, 170), 8), AIR_HU)  # trachea

    vertebrae = 10 - np.abs(body.z % 26 - 13)
    body.paint_bone(np.minimum(body.create_tube((0, 58, -170), (0, 58, 170), 17), vertebrae), 2)
    body.paint_bone(np.minimum(body.create_tube((0, 88, -170), (0, 88, 170), 10, 0.6), vertebrae - 3), 2)
    body.paint_bone(body.create_tube((0, -95, -30), (0, -62, 105), 6, 2.5), 2)  # sternum
    return create_image_like(body.hu.round().astype(np.int16), grid)
