"""Downsampled axial volumes for registration, with values and gradients at arbitrary points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration import filters
from igrt.core.geometry import Region, get_index_to_physical, shift_origin, transform_points
from igrt.core.hounsfield import BODY_THRESHOLD_HU, MIN_HU
from igrt.core.orientation import Orientation


@dataclass(frozen=True, eq=False)
class SampledVolume:
    values: np.ndarray
    """``[slice, y, x]``, or with a last axis of channels."""
    matrix: np.ndarray

    @classmethod
    def from_image(cls, image: sitk.Image, voxel_mm: tuple[float, float, float]) -> "SampledVolume":
        """Return the axial volume in HU, binned by whole voxels to about ``voxel_mm`` (L, P, S)."""
        orientation = Orientation.from_image(image)
        factors = [1, 1, 1]
        for axis, mm, target_mm in zip(orientation.axes, orientation.spacing, voxel_mm[::-1], strict=True):
            factors[2 - axis] = max(1, min(round(target_mm / mm), image.GetSize()[2 - axis]))
        binned = sitk.DICOMOrient(sitk.BinShrink(image, factors), "LPS")
        return cls(
            sitk.GetArrayViewFromImage(binned).clip(MIN_HU, 3071, dtype=np.float32), get_index_to_physical(binned)
        )

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size in mm along the array's axes."""
        return np.linalg.norm(self.matrix[:3, :3], axis=0)[::-1]

    def blur_values(self, values: np.ndarray, in_plane_mm: float, between_slices_mm: float = 0) -> np.ndarray:
        sd = np.array([between_slices_mm, in_plane_mm, in_plane_mm]) / self.spacing
        return filters.apply_gaussian_filter(values, sd)

    def match_slice_thickness(self, mvct: "SampledVolume") -> np.ndarray:
        """Return the values blurred to the slice thickness of ``mvct``, which is at least 4 mm at any spacing."""
        fwhm = np.sqrt(max(max(mvct.spacing[0], 4) ** 2 - self.spacing[0] ** 2, 0))
        return self.blur_values(self.values, 0, fwhm / 2.355)

    def split_coarse_voxels(self, max_voxel_mm: float) -> "SampledVolume":
        """Return the volume with voxels larger than ``max_voxel_mm`` halved, with uniform blur.

        Linear interpolation blurs most between voxel centres, which biases the registration.
        """
        values, matrix = self.values, self.matrix
        for axis in np.flatnonzero(self.spacing > max_voxel_mm).tolist():
            values = filters.correlate_axis(values.repeat(2, axis), axis, (0.25, 0.5, 0.25))
            halved = np.eye(3)[2 - axis]
            matrix = shift_origin(matrix, -halved / 4) * np.r_[1 - halved / 2, 1]
        return SampledVolume(values, matrix)

    def get_window_size(self, in_plane_mm: float) -> tuple[int, int, int]:
        """Return an odd filter size of about ``in_plane_mm``."""
        rows, columns = (2 * max(1, round(in_plane_mm / mm / 2)) + 1 for mm in self.spacing[1:])
        return 1, rows, columns

    def crop_around(self, points: np.ndarray, margin_mm: float) -> "SampledVolume":
        box = _compute_bounding_box(points, margin_mm, self.matrix, self.values.shape[2::-1])
        return SampledVolume(self.values[box[::-1]], shift_origin(self.matrix, [span.start for span in box]))

    def get_points(self, mask: np.ndarray) -> np.ndarray:
        return transform_points(self.matrix, np.argwhere(mask)[:, ::-1])

    def sample_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return values ``(n, channel)``, LPS gradients ``(3, n, channel)`` and an inside mask at points ``(n, 3)``."""
        inverse = np.linalg.inv(self.matrix).astype(np.float32)
        size = np.array(self.values.shape[2::-1])[:, None]
        position = inverse[:3, :3] @ points.T.astype(np.float32, order="C") + inverse[:3, 3:]
        inside = ((position > -0.5) & (position < size - 0.5)).all(0)
        clipped = np.minimum(np.maximum(position, 0), (size - 1).astype(np.float32))
        low = np.minimum(clipped.astype(np.int32), np.maximum(size - 2, 0).astype(np.int32))
        fx, fy, fz = (clipped - low.astype(np.float32))[:, :, None]
        strides = np.array([1, size[0, 0], size[0, 0] * size[1, 0]]) * (size[:, 0] > 1)
        table = self.values.reshape(size.prod(), -1)
        base_index = strides @ low

        # Trilinear interpolation, in place. In each plane, a and b are the corners of one row, and c and d of the next.
        planes = []
        for z in (0, strides[2]):
            (a, b), (c, d) = (
                [table.take(base_index + (z + y + x), axis=0) for x in (0, strides[0])] for y in (0, strides[1])
            )
            b -= a
            d -= c
            a += fx * b
            c += fx * d - a
            planes.append((a + fy * c, b + fy * (d - b), c))
        (value, dx, dy), (upper, upper_dx, upper_dy) = planes
        dz = upper - value
        gradients = (
            np.stack([dx + fz * (upper_dx - dx), dy + fz * (upper_dy - dy), dz]) * (clipped == position)[..., None]
        )
        return value + fz * dz, (inverse[:3, :3].T.copy() @ gradients.reshape(3, -1)).reshape(gradients.shape), inside


def crop_image(image: sitk.Image, points: np.ndarray, margin_mm: float) -> sitk.Image:
    box = _compute_bounding_box(points, margin_mm, get_index_to_physical(image), image.GetSize())
    return sitk.RegionOfInterest(image, [span.stop - span.start for span in box], [span.start for span in box])


def _compute_bounding_box(
    points: np.ndarray, margin_mm: float, matrix: np.ndarray, size: Sequence[int]
) -> tuple[slice, ...]:
    indices = transform_points(np.linalg.inv(matrix), points)
    margin = margin_mm / np.linalg.norm(matrix[:3, :3], axis=0)
    max_low = np.subtract(size, 2).clip(min=0)
    low = np.floor(indices.min(0) - margin).clip(0, max_low).astype(int)
    high = np.clip(np.ceil(indices.max(0) + margin) + 1, low + 2, size).astype(int)
    return tuple(map(slice, low.tolist(), high.tolist()))


def compute_patient_mask(scan: SampledVolume, margin_mm: float) -> np.ndarray:
    """Return the body plus ``margin_mm``, without the couch, the fixation mask or the edge of the field of view."""
    hu = scan.values
    eroded_body = ~filters.dilate_mask(hu <= BODY_THRESHOLD_HU, scan.get_window_size(12))
    near_body = filters.dilate_mask(eroded_body, scan.get_window_size(12 + 2 * margin_mm))
    # Padding is constant in every slice. Air that is constant in only some slices surrounds a noiseless patient.
    central_slices = hu[len(hu) // 4 : len(hu) - len(hu) // 4]
    is_constant = (filters.correlate_axis(central_slices, 1, (-1, 0, 1)) == 0) & (
        filters.correlate_axis(central_slices, 2, (-1, 0, 1)) == 0
    )
    padding = (is_constant & (central_slices < -900)).all(0)
    labels = sitk.GetArrayFromImage(sitk.ConnectedComponent(sitk.GetImageFromArray(padding.view(np.uint8))))
    outside = np.isin(labels, labels[[0, 0, -1, -1], [0, -1, 0, -1]]) & padding
    return near_body & ~filters.dilate_mask(outside[None], scan.get_window_size(16))


def restrict_to_region(mask: np.ndarray, scan: SampledVolume, region: Region | None) -> np.ndarray:
    if region is None:
        return mask
    points = scan.get_points(mask)
    low, high = np.sort(np.reshape(region, (3, 2))).T
    restricted = mask.copy()
    restricted[mask] = ((points >= low) & (points <= high)).all(1)
    return restricted
