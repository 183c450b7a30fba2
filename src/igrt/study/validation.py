"""Plausibility checks of a reading: empty structures, and wrong laterality."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.organs import get_standard_name
from igrt.core.structures import Structure

_MIDLINE_MARGIN_MM = 10
_MAX_CONTRALATERAL_RATIO = 0.02


def validate_reading(structures: Sequence[Structure], image: sitk.Image) -> list[str]:
    """Return warnings to show before submission. ``image`` is from a study, so its slices are axial."""
    lattice = get_index_to_physical(image)
    warnings = []
    for structure in (each.resample_to_grid(image) for each in structures):
        side = {"_L": 1, "_R": -1}.get((get_standard_name(structure.name) or structure.name.upper())[-2:])
        if not structure.voxels.size:
            warnings.append(f"{structure.name} is empty.")
        elif side:
            hu = sitk.GetArrayViewFromImage(image)[structure.get_box(lattice)[0], ::4, ::4]
            body = np.argwhere(hu > BODY_THRESHOLD_HU)
            body_centre = np.median(body, axis=0) * 4 if len(body) else np.array(image.GetSize()[::-1]) / 2
            points_mm = transform_points(structure.matrix, np.argwhere(structure.voxels)[:, ::-1])
            left_offsets_mm = points_mm[:, 0] - transform_points(lattice, body_centre[::-1])[0]
            if np.mean(side * left_offsets_mm < -_MIDLINE_MARGIN_MM) > _MAX_CONTRALATERAL_RATIO:
                warnings.append(f"{structure.name} is drawn on the patient's {'right' if side > 0 else 'left'}.")
    return warnings
