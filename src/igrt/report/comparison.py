"""The report of two sets of contours: their scores, and their overlays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.pairing import pair_structures
from igrt.core.geometry import create_centred_grid
from igrt.core.hounsfield import AIR_HU
from igrt.core.orientation import Orientation
from igrt.core.provenance import Source, identify_image
from igrt.core.structures import Structure
from igrt.core.transforms import get_transform_matrix
from igrt.pipelines.comparison import ComparedContours
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.slice_figures import Outline, SlicePanel, plot_slice_panels
from igrt.report.tables import format_score_rows

_MARGIN_MM = 25
_PANEL_PIXELS = 200


def write_comparison_report(result: ComparedContours, path: Path, overwrite: bool, files: Sequence[Source]) -> None:
    to_test = np.linalg.inv(get_transform_matrix(result.transform)) if result.transform else np.eye(4)
    text = " ".join(["Each structure is scored inside the range that both scans cover.", *result.comparison.notes])
    sections = [Section("Scores", text, rows=format_score_rows(result.comparison.scores))]
    for name, reference, test in pair_structures(result.reference, result.test)[0]:
        if reference.voxels.size or test.voxels.size:
            png = _plot_overlays(reference.apply_matrix(to_test), test, result)
            sections.append(Section(name, "Three axial slices, and the one that differs most.", png))
    images = [identify_image("Image", result.image)] if result.image else []
    write_page("Contour comparison", [*sections, create_provenance_section([*files, *images])], path, overwrite)


def _plot_overlays(reference: Structure, test: Structure, result: ComparedContours) -> str:
    drawn = [each for each in (test, reference) if each.voxels.size]
    corners = np.concatenate([each.corners for each in drawn])
    centre, extent_mm = (corners.min(0) + corners.max(0)) / 2, np.ptp(corners, axis=0)
    slice_mm = Orientation.from_matrix(drawn[0].matrix).spacing[0]
    slice_count = 2 * int(extent_mm[2] / slice_mm / 2) + 3
    centre[2] += (drawn[0].matrix[2, 3] - centre[2] + slice_mm / 2) % slice_mm - slice_mm / 2  # on the drawn slices
    pixel_mm = (extent_mm[:2].max() + 2 * _MARGIN_MM) / _PANEL_PIXELS
    grid = create_centred_grid((_PANEL_PIXELS, _PANEL_PIXELS, slice_count), (pixel_mm, pixel_mm, slice_mm), centre)
    masks = np.stack([each.create_mask(grid) for each in (reference, test)])
    hu = np.full(masks.shape[1:], AIR_HU)
    if result.image is not None:
        transform = result.transform if result.is_reference_image else sitk.Transform()
        hu = sitk.GetArrayFromImage(sitk.Resample(result.image, grid, transform, sitk.sitkLinear, AIR_HU))
    # Outside the test contour's slices, the reference may lie beyond the scan.
    occupied = np.flatnonzero(masks[1 if masks[1].any() else 0].any((1, 2)))
    worst = occupied[(masks[0] ^ masks[1])[occupied].sum((1, 2)).argmax()]
    panels = []
    for title, index in (*(("", each) for each in np.quantile(occupied, (0.2, 0.5, 0.8))), ("Most different, ", worst)):
        index = round(index)
        outlines = [Outline("Reference", masks[0, index], "#ffe000"), Outline("Test", masks[1, index], "#30e070")]
        panels.append(
            SlicePanel(f"{title}S {grid.GetOrigin()[2] + index * slice_mm:.1f} mm", hu[index], outlines=outlines)
        )
    return plot_slice_panels(panels, (1, 1))
