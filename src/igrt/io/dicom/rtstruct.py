"""Reading DICOM RT Structure Sets."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from igrt.core import limits
from igrt.core.contour_planes import ContourPlanes, create_basis, find_planes
from igrt.core.contour_stack import ContourStack
from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.header import FRAME, Header, get_header, get_identity_fields, has_conflict
from igrt.core.slabs import PlaneStack, ScanSlices, Slabs, compute_slabs, group_planes
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError, ScanRequiredError
from igrt.io.dicom.reading import get_dataset_header, open_dataset
from igrt.io.dicom.rois import Roi, read_rois
from igrt.io.source_series import find_source_series

_UNKNOWN_THICKNESS = "has no known slice thickness"


@dataclass(frozen=True, eq=False)
class _Layout:
    """The regular slices of the mask of one ROI."""

    planes: ContourPlanes
    slabs: Slabs
    first_offset: float
    step_mm: float
    slice_count: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.slice_count, *self.planes.shape)


def read_rtstruct(path: Path, image: sitk.Image | None) -> StructureSet:
    """Rasterise each ROI on the grid of ``image`` if it lies on those slices, and otherwise on its own planes.

    An unusable ROI is skipped and named in the notes. If no ROI with contours is usable, raise ``IgrtError``.
    """
    rois, layouts, header, notes = _read_layouts(path, image)
    limits.check_structure_voxels((layout.shape for layout in layouts.values()), path)
    is_on_image = image is not None and not has_conflict(header, get_header(image), FRAME)
    lattice = get_index_to_physical(image) if is_on_image else create_basis(np.eye(3)[2])
    structures = [
        _rasterise_roi(roi, layouts.get(roi), lattice, notes) for roi in rois if roi in layouts or not roi.outlines
    ]
    return StructureSet(structures, None, header, notes)


def read_contour_stacks(path: Path, image: sitk.Image | None) -> tuple[list[ContourStack], Header, list[str]]:
    """Return the ROIs that have contours, without rasterising them, and the header and notes of the file."""
    rois, layouts, header, notes = _read_layouts(path, image)
    stacks = [
        ContourStack(roi.name, layouts[roi].planes, layouts[roi].slabs, roi.use_xor, roi.colour, roi.roi_type)
        for roi in rois
        if roi in layouts
    ]
    return stacks, header, notes


def _read_layouts(path: Path, image: sitk.Image | None) -> tuple[list[Roi], dict[Roi, _Layout], Header, list[str]]:
    notes: list[str] = []
    failures: list[str] = []
    image_header = {} if image is None else get_header(image)
    with open_dataset(path) as dataset:
        header = get_identity_fields(get_dataset_header(dataset))
        rois = read_rois(dataset, notes, failures)
        references = _read_series_references(dataset)
        frame = _choose_frame(dataset, rois, [image_header.get(FRAME), header.get(FRAME)], references)
        image_counts = {
            str(series.get("SeriesInstanceUID")): len(series.get("ContourImageSequence") or [])
            for series in references.get(frame, [])
        }
    if frame:
        header[FRAME] = frame
    failures += [f"{roi.name} is in another frame of reference" for roi in rois if roi.frame not in ("", frame)]
    rois = [roi for roi in rois if roi.frame in ("", frame)]
    is_other_frame = has_conflict(header, image_header, FRAME)
    scan = None if is_other_frame else image
    layouts = _plan_layouts(rois, _list_scan_slices(scan, image_counts), failures)
    if failures and not layouts:
        raise _create_error(path, failures, is_other_frame)
    notes += [f"{failure}, and was skipped." for failure in failures]
    return rois, layouts, header, notes


def _create_error(path: Path, failures: list[str], is_other_frame: bool) -> IgrtError:
    advice = "Give the scan on which the contours were drawn."
    if is_other_frame:
        return IgrtError(f"The contours in {path} are in another frame of reference and need a transform. {advice}")
    message = f"No structure in {path} can be read: {'; '.join(failures)}."
    if any(failure.endswith(_UNKNOWN_THICKNESS) for failure in failures):
        return ScanRequiredError(f"{message} {advice}")
    return IgrtError(f"{message} Export the file again.")


def _read_series_references(dataset: Dataset) -> dict[str, list[Dataset]]:
    """Return the referenced series by frame of reference UID."""
    return {
        str(frame.get("FrameOfReferenceUID")): [
            series
            for study in frame.get("RTReferencedStudySequence") or []
            for series in study.get("RTReferencedSeriesSequence") or []
        ]
        for frame in dataset.get("ReferencedFrameOfReferenceSequence") or []
    }


def _choose_frame(
    dataset: Dataset, rois: list[Roi], preferred_frames: list[str | None], references: dict[str, list[Dataset]]
) -> str:
    """Return the first of ``preferred_frames`` that has contours, or else the main frame of reference of the file."""
    counts = Counter(roi.frame for roi in rois if roi.frame and roi.outlines) or Counter(
        str(frame) for item in dataset.StructureSetROISequence if (frame := item.get("ReferencedFrameOfReferenceUID"))
    )
    main_frame = max(counts, key=lambda frame: (bool(references.get(frame)), counts[frame]), default="")
    return next((frame for frame in preferred_frames if frame and frame in counts), main_frame)


def _list_scan_slices(
    image: sitk.Image | None, image_counts: dict[str, int]
) -> list[tuple[np.ndarray, list[ScanSlices]]]:
    """Return each basis of the scan with its slices. A resampled series has both acquired and resampled slices.

    ``image_counts`` has the number of images that the structure set lists for each series UID.
    """
    if image is None:
        return []
    step_mm = image.GetSpacing()[2]
    basis = get_index_to_physical(image) @ np.diag([1, 1, 1 / step_mm, 1])
    offsets = step_mm * np.arange(max(image.GetDepth(), 2))
    series = find_source_series(get_header(image))
    if series is None or len(series.slices) < 2:
        return [(basis, [ScanSlices(offsets, image.GetDepth() in image_counts.values())])]

    is_source = series.uid in image_counts or not any(image_counts)
    normal = np.cross(*np.reshape(series.slices[0].orientation, (2, 3)))
    is_parallel = np.allclose(normal @ basis[:3, :2], 0, atol=1e-3)
    acquired_basis = basis if is_parallel else create_basis(normal)
    positions = np.array([dicom_slice.position for dicom_slice in series.slices])
    acquired_offsets, _ = group_planes(transform_points(np.linalg.inv(acquired_basis), positions)[:, 2])
    is_regular = len(acquired_offsets) == len(offsets) and np.allclose(acquired_offsets, offsets, atol=0.11)
    if len(acquired_offsets) < 2 or (is_parallel and is_regular):
        return [(basis, [ScanSlices(offsets, is_source)])]
    acquired, resampled = ScanSlices(acquired_offsets, is_source), ScanSlices(offsets)
    return [(basis, [acquired, resampled])] if is_parallel else [(basis, [resampled]), (acquired_basis, [acquired])]


def _plan_layouts(
    rois: list[Roi], scan_slices: list[tuple[np.ndarray, list[ScanSlices]]], failures: list[str]
) -> dict[Roi, _Layout]:
    """Return the layout of each usable ROI that has contours, and add the others to ``failures``."""
    groups = [*scan_slices, (create_basis(np.eye(3)[2]), [])]
    planes_by_roi = {}
    # The largest ROI determines a normal most precisely, and the others reuse it.
    for roi in sorted((roi for roi in rois if roi.outlines), key=lambda roi: -sum(map(len, roi.outlines))):
        planes = find_planes(roi.outlines, [basis for basis, _ in groups])
        if planes is None:
            failures.append(f"{roi.name} has contours that do not lie in parallel planes")
            continue
        planes_by_roi[roi] = planes
        if not any(planes.basis is basis for basis, _ in groups):
            groups.append((planes.basis, []))

    layouts = {}
    for basis, scans in groups:
        members = {roi: planes for roi, planes in planes_by_roi.items() if planes.basis is basis}
        stacks = [
            PlaneStack(planes.offsets, planes.is_continuous, roi.thickness_mm, roi.is_written_by_igrt)
            for roi, planes in members.items()
        ]
        for (roi, planes), slabs in zip(members.items(), compute_slabs(stacks, scans), strict=True):
            if slabs is None:
                failures.append(f"{roi.name} {_UNKNOWN_THICKNESS}")
                continue
            layout = _Layout(planes, slabs, *slabs.fit_slices(math.prod(planes.shape)))
            if math.prod(layout.shape) > limits.MAX_VOXELS:
                failures.append(f"{roi.name} is past the limit of {limits.MAX_VOXELS:,} voxels")
            else:
                layouts[roi] = layout
    return layouts


def _rasterise_roi(roi: Roi, layout: _Layout | None, lattice: np.ndarray, notes: list[str]) -> Structure:
    """Return the mask of ``roi``, with exactly the axes of ``lattice`` if it lies on that grid."""
    if layout is None:
        structure = Structure(roi.name, np.zeros((0, 0, 0), bool), lattice, roi.origin)
    else:
        plane_indices = layout.slabs.find_planes(layout.first_offset + layout.step_mm * np.arange(layout.slice_count))
        if missing_count := np.count_nonzero(plane_indices < 0):
            notes.append(f"{roi.name} has no contour on {missing_count} of its interior slices, which stay empty.")
        matrix = layout.planes.get_matrix(layout.first_offset, layout.step_mm)
        if np.allclose(matrix[:3, :3], lattice[:3, :3], rtol=0, atol=1e-6):
            matrix[:3, :3] = lattice[:3, :3]
        structure = Structure.from_mask(
            roi.name, layout.planes.rasterise(plane_indices, roi.use_xor), matrix, roi.origin
        )
    return replace(structure, colour=roi.colour, roi_type=roi.roi_type)
