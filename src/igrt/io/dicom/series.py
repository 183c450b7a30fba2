"""Reading a DICOM series as a volume on a regular grid."""

from collections.abc import Iterator
from contextlib import closing
from itertools import batched, chain

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import set_geometry, transform_points
from igrt.core.header import MODALITY, set_header
from igrt.core.hounsfield import MIN_HU
from igrt.core.scan_digest import identify_scan
from igrt.io.dicom.entries import Series, Slice
from igrt.io.dicom.pixels import read_planes, replace_padding
from igrt.io.dicom.series_geometry import SeriesGeometry, compute_geometry
from igrt.io.source_series import record_source_series

_BATCH_SIZE = 8  # planes per paste, which has a high fixed cost


def read_series(series: Series) -> sitk.Image:
    geometry = compute_geometry(series)
    is_ct = series.header.get(MODALITY) == "CT"
    is_integer = is_ct and all(each.slope.is_integer() and each.intercept.is_integer() for each in geometry.slices)
    with closing(read_planes(geometry.slices)) as decoded:
        planes = _interpolate_planes(_align_planes(decoded, geometry, is_ct), geometry)
        if is_integer and geometry.notes:
            planes = map(np.rint, planes)
        first_plane = next(planes)  # detects a damaged header before its size is allocated
        image = sitk.Image(geometry.size, sitk.sitkInt16 if is_integer else sitk.sitkFloat32)
        for batch_index, batch in enumerate(batched(chain([first_plane], planes), _BATCH_SIZE)):
            start = batch_index * _BATCH_SIZE
            voxels = np.array(batch, np.int16 if is_integer else np.float32)
            image[:, :, start : start + len(batch)] = sitk.GetImageFromArray(voxels)
    image = set_header(set_geometry(image, geometry.matrix), series.header)
    header = identify_scan(image)
    record_source_series(header, series)
    return set_header(image, header)


def describe_resampling(series: Series, scan_name: str) -> list[str]:
    """Return notes on how ``read_series`` changes ``series``. Each starts with "The ``scan_name``"."""
    return [f"The {scan_name} {note}" for note in compute_geometry(series).notes]


def _align_planes(planes: Iterator[np.ndarray], geometry: SeriesGeometry, is_ct: bool) -> Iterator[np.ndarray]:
    """Yield each slice without padding, on the rows and columns of the grid."""
    for dicom_slice, plane in zip(geometry.slices, planes, strict=True):
        if is_ct:
            replace_padding(plane, dicom_slice)
        if geometry.is_resampled_in_plane:
            plane = _resample_plane(plane, dicom_slice, geometry, MIN_HU if is_ct else 0)
        yield plane


def _resample_plane(plane: np.ndarray, dicom_slice: Slice, geometry: SeriesGeometry, fill_value: float) -> np.ndarray:
    source = sitk.GetImageFromArray(plane)  # its coordinates are the indices of the grid
    source.SetOrigin(transform_points(np.linalg.inv(geometry.matrix), np.array(dicom_slice.position))[:2].tolist())
    source.SetSpacing((dicom_slice.pixel_mm[::-1] / np.linalg.norm(geometry.matrix[:3, :2], axis=0)).tolist())
    target = sitk.Image(geometry.size[:2], sitk.sitkUInt8)
    return sitk.GetArrayFromImage(
        sitk.Resample(source, target, sitk.Transform(2, sitk.sitkIdentity), sitk.sitkLinear, fill_value)
    )


def _interpolate_planes(planes: Iterator[np.ndarray], geometry: SeriesGeometry) -> Iterator[np.ndarray]:
    """Yield each plane of the grid. Only the last two slices are kept in memory."""
    numbered_planes = enumerate(planes)
    recent: dict[int, np.ndarray] = {}
    for plane_index in range(geometry.size[2]):
        sources = geometry.find_sources(plane_index)
        while sources[-1][0] not in recent:
            slice_index, recent[slice_index] = next(numbered_planes)
            recent.pop(slice_index - 2, None)
        if len(sources) == 1:
            yield recent[sources[0][0]]
        else:
            yield np.add(*(recent[index] * np.float32(weight) for index, weight in sources))
    for _ in numbered_planes:  # a damaged slice is an error even if no plane uses it
        pass
