"""Automatic contours, from a scan's file to a contour file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from igrt.conversion.checks import check_hounsfield
from igrt.core.organs import parse_segmented_names
from igrt.io.contour_files import check_contours_output, write_contours
from igrt.io.files import check_inputs_preserved
from igrt.io.volumes import open_scan
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, kw_only=True)
class SegmentationOptions:
    image_path: Path
    output_path: Path
    structures: Sequence[str] = ()
    model_path: Path | None = None
    device: str | None = None
    overwrite: bool = False


def segment_file(options: SegmentationOptions, progress: Progress = ignore_progress) -> list[str]:
    """Write the contours, and return notes for the user."""
    names = parse_segmented_names(options.structures)
    check_inputs_preserved(options.output_path, options.image_path, options.model_path)
    check_contours_output(options.output_path, options.overwrite)
    scan = open_scan(options.image_path)
    check_inputs_preserved(options.output_path, *scan.dicom_files)
    check_hounsfield(scan.image, str(options.image_path))  # before torch is imported, so that a refusal is immediate
    from igrt.segmentation.automatic import segment
    from igrt.segmentation.inference import OrganSegmenter

    segmenter = OrganSegmenter(options.model_path, options.device)
    contours = segment(scan.image, names, segmenter, progress)
    notes = write_contours(contours, options.output_path, options.overwrite, scan)
    volumes = ", ".join(f"{each.name} {each.volume_cc:.1f} cm³" for each in contours.structures if each.voxels.size)
    return [
        *([f"Segmented by {segmenter.name}: {volumes}. Review every slice."] if volumes else []),
        *contours.notes,
        *notes,
    ]
