"""A dose distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_image_like, get_index_to_physical, is_overlapping
from igrt.core.header import (
    DESCRIPTION,
    FRAME,
    Header,
    check_same_patient,
    get_header,
    get_identity_fields,
    has_conflict,
    set_header,
)
from igrt.errors import IgrtError

ESTIMATE_PREFIX = "ESTIMATE"
"""Starts the description of a dose that igrt derived, so that it is never taken for a planned one."""
_DOSE_RANGE_GY = (-1, 500)
DOSE_CLOUD_NOTE = "Estimate: the planned dose cloud is assumed not to change."


@dataclass(frozen=True, eq=False)
class Dose:
    image: sitk.Image
    """In Gy, as 32-bit floats. A planar dose has one slice."""
    fraction_count: int | None = None
    """The number of fractions that the dose is the sum of, if it is known."""
    plan_uid: str = ""
    notes: Sequence[str] = ()

    @property
    def values(self) -> np.ndarray:
        """A view ``[k, j, i]``."""
        view = sitk.GetArrayViewFromImage(self.image)
        # SimpleITK's view does not keep its image alive, so the result refers to both.
        return np.asarray(SimpleNamespace(__array_interface__=view.__array_interface__, view=view, image=self.image))

    @property
    def header(self) -> Header:
        return get_header(self.image)

    def replace_values(self, values: np.ndarray) -> "Dose":
        image = set_header(create_image_like(values.astype(np.float32, copy=False), self.image), self.header)
        return replace(self, image=image)

    def sample_points(self, points: np.ndarray, extends_edges: bool = False) -> np.ndarray:
        """Return the trilinear dose at LPS ``points`` ``(3, n)``, and by default NaN outside the grid's voxels."""
        from scipy import ndimage  # slow to import

        inverse = np.linalg.inv(get_index_to_physical(self.image)).astype(points.dtype)
        indices = inverse[2::-1, :3] @ points + inverse[2::-1, 3:]
        doses = ndimage.map_coordinates(self.values, indices, order=1, mode="nearest")
        for axis_indices, count in () if extends_edges else zip(indices, self.values.shape, strict=True):
            doses[np.abs(axis_indices - (count - 1) / 2) > count / 2 + 1e-3] = np.nan
        return doses


def label_estimate(dose: Dose, title: str, planning: sitk.Image) -> Dose:
    """Return ``dose`` in the frame of ``planning``, with a description that no one can take for a calculation."""
    header = get_identity_fields(get_header(planning)) | {DESCRIPTION: f"{ESTIMATE_PREFIX} (fixed dose cloud): {title}"}
    return replace(dose, image=set_header(sitk.Image(dose.image), header), plan_uid="")


def check_dose_values(values: np.ndarray, name: object) -> None:
    """Reject an image that is a CT, or a dose in cGy."""
    if not (values.min() >= _DOSE_RANGE_GY[0] and values.max() <= _DOSE_RANGE_GY[1]):
        raise IgrtError(f"{name} has values from {values.min():g} to {values.max():g}. Give a dose in Gy.")


def check_volume_dose(dose: Dose) -> None:
    if min(dose.image.GetSize()) == 1:
        raise IgrtError("The dose is a single plane, which has no DVH. Export the dose volume.")


def check_planned_dose(dose: Dose, planning: sitk.Image, force: bool = False) -> None:
    """Reject a dose that cannot have been calculated on ``planning``."""
    check_same_patient(dose.header, get_header(planning), "The dose and the planning CT", force)
    if has_conflict(dose.header, get_header(planning), FRAME):
        raise IgrtError("The dose is in another frame of reference than the planning CT. Give the matching dose.")
    check_volume_dose(dose)
    if not is_overlapping(dose.image, planning):
        raise IgrtError("The dose lies outside the planning CT. Give the dose that was calculated on it.")
