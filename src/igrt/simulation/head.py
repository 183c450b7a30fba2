"""A synthetic head and neck in kV HU. It is not derived from patient data."""

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_centred_grid, create_image_like, get_grid, get_index_to_physical
from igrt.core.header import DESCRIPTION, KVP, MODALITY, set_header
from igrt.core.hounsfield import AIR_HU
from igrt.core.organs import PAROTID
from igrt.core.origin import Origin
from igrt.core.structures import Structure, StructureSet
from igrt.simulation.phantom_builder import BONE_HU, BRAIN_HU, FAT_HU, GLAND_HU, MUSCLE_HU, TOOTH_HU, PhantomBuilder


def create_head_phantom(seed: int = 0) -> tuple[sitk.Image, StructureSet]:
    """Return a planning CT from the base of the neck to the brow, and its two parotids."""
    grid = create_centred_grid((200, 240, 80), (1, 1, 2), (0, 0, -8))
    head = PhantomBuilder(grid, seed)
    skin = _paint_soft_tissue(head)
    parotids = np.minimum(
        np.maximum(head.create_ellipsoid((59, 5, -2), (12, 19, 28)), head.create_ellipsoid((46, 9, -3), (16, 8.5, 20))),
        skin - 4,
    )
    head.paint_shape(parotids + 1.5, FAT_HU)
    head.paint_shape(parotids, GLAND_HU + 7 * head.create_texture(45))
    _paint_skeleton(head)
    _paint_airway(head)

    parotid_mask = (parotids > 0) & (np.abs(head.hu - GLAND_HU) < 70)
    glands = [
        Structure.from_mask(name, parotid_mask & side, get_index_to_physical(grid), Origin.SIMULATED)
        for name, side in zip(PAROTID.structure_names, (head.is_left, ~head.is_left), strict=True)
    ]
    noise = np.random.default_rng(seed).normal(0, 5, head.hu.shape) * (head.hu > -900)
    image = create_image_like(np.round(head.hu + noise).astype(np.int16), grid)
    set_header(image, {MODALITY: "CT", KVP: "120", DESCRIPTION: "Synthetic planning CT"})
    return image, StructureSet(glands, get_grid(grid))


def _paint_soft_tissue(head: PhantomBuilder) -> np.ndarray:
    """Paint skin, fat and muscles, and return the signed distance to the skin."""
    skin = np.logaddexp(
        head.create_ellipsoid((0, 3, 55), (78, 98, 88)) / 5, head.create_ellipsoid((0, -18, -2), (73, 78, 62)) / 5
    )
    skin = 5 * np.logaddexp(skin, head.create_tube((0, 27, 0), (0, 24, -130), 54, 1.12) / 5)
    skin = np.maximum(skin, head.create_tube((0, -90, 45), (0, -101, 18), 9, 1.3))  # nose
    head.paint_shape(skin, 20)
    head.paint_shape(skin - 1.5, FAT_HU + 5 * head.create_texture(30))
    muscle = MUSCLE_HU + 3 * head.create_texture(25)
    for shape in (
        head.create_tube((24, 60, 25), (22, 56, -120), 17, 1.3),  # splenius and trapezius
        head.create_tube((14, 46, 20), (14, 43, -120), 13, 1.2),  # deep neck muscles
        head.create_tube((36, 38, 10), (34, 32, -120), 9),  # levator scapulae
        head.create_tube((11, 8, 20), (12, 6, -120), 7, 1.4),  # longus colli
        head.create_tube((57, 35, 12), (38, -2, -110), 10),  # sternocleidomastoid
        head.create_tube((53, -30, 18), (50, -24, -28), 13, 0.6),  # masseter
        head.create_tube((26, -24, 14), (35, -14, -26), 9, 0.8),  # medial pterygoid
        head.create_tube((0, -3, 15), (0, -6, -110), 13, 1.5),  # pharyngeal wall
        head.create_ellipsoid((0, -43, -16), (27, 34, 27)),  # tongue
        head.create_ellipsoid((29, -17, -46), (10, 13, 13)),  # submandibular gland
        head.create_tube((30, 10, 25), (27, 4, -120), 3.5),  # carotid
        head.create_tube((36, 20, 25), (37, 14, -120), 5),  # jugular vein
    ):
        head.paint_shape(np.minimum(shape + 1.3, skin - 2), FAT_HU)
        head.paint_shape(np.minimum(shape, skin - 4), muscle)
    return skin


def _paint_skeleton(head: PhantomBuilder) -> None:
    skull = head.create_ellipsoid((0, 8, 78), (68, 86, 56))
    head.paint_bone(skull, 2)
    head.paint_shape(skull - 6, BRAIN_HU)
    head.paint_bone(head.create_ellipsoid((55, 28, 27), (8, 9, 15)), 2)  # mastoid
    head.paint_bone(head.create_tube((57, -12, 36), (48, -58, 32), 4), 2)  # zygomatic arch
    maxilla = head.create_ellipsoid((22, -58, 28), (19, 21, 21))
    head.paint_shape(maxilla, BONE_HU)
    head.paint_shape(maxilla - 2, AIR_HU)
    ramus = head.create_tube((47, -16, 24), (43, -20, -26), 13, 0.33)
    jaw = np.maximum(
        head.create_tube((42, -26, -29), (25, -62, -33), 8, 0.8), head.create_tube((25, -62, -33), (0, -75, -34), 7.5)
    )
    head.paint_bone(np.maximum(ramus / 2, jaw), 2)
    for angle in np.radians([9, 27, 46, 66, 86]).tolist():
        position = (29 * np.sin(angle), -48 - 31 * np.cos(angle))
        head.paint_shape(head.create_tube((*position, -24), (*position, 2), 3.6), TOOTH_HU)
    for level, z in enumerate(range(10, -100, -18)):
        canal = head.create_ellipsoid((0, 33, z - 3), (15 + level % 2, 13, 9))
        arch = np.maximum(canal, head.create_tube((0, 44, z - 3), (0, 50 + 2 * level, z - 8), 3.5))
        transverse_process = head.create_tube((10, 22, z), (36 if level == 0 else 23 + level, 22, z - 1), 4)
        body = np.minimum(
            head.create_tube((0, 16, z - 20), (0, 16, z + 20), 8, 1.3 + level / 20), 7 - np.abs(head.z - z)
        )
        head.paint_bone(np.maximum(np.maximum(arch, transverse_process), body), 1.8)
    head.paint_shape(head.create_tube((0, 33, 35), (0, 33, -120), 7.5, 1.3), 12)
    head.paint_shape(head.create_tube((0, 33, 35), (0, 33, -120), 4, 1.3), BRAIN_HU)
    head.paint_shape(head.create_tube((17, -14, -58), (0, -29, -59), 2.5), 600)  # hyoid


def _paint_airway(head: PhantomBuilder) -> None:
    head.paint_shape(head.create_tube((0, -5, 12), (0, -6, -55), 6.5, 1.7), AIR_HU)
    head.paint_shape(head.create_tube((0, -6, -55), (0, -12, -120), 7.5), AIR_HU)
    head.paint_shape(head.create_tube((0, -5, 12), (5, -95, 22), 5, 0.6), AIR_HU)
