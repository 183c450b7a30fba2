"""Reading DICOM Segmentations."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import get_decoder
from pydicom.uid import JPEGLSTransferSyntaxes

from igrt.core.geometry import create_grid, shift_origin
from igrt.core.header import get_identity_fields
from igrt.core.limits import check_size, check_structure_voxels
from igrt.core.structures import Structure, StructureSet, parse_colour
from igrt.errors import IgrtError
from igrt.io.dicom.reading import get_dataset_header, open_dataset
from igrt.io.dicom.rois import parse_origin
from igrt.io.dicom.seg_geometry import FrameLayout, get_functional_group, read_frame_layout


def read_seg(path: Path) -> StructureSet:
    """Read a label map, or a binary or fractional frame for each segment."""
    with open_dataset(path) as dataset:
        check_size((dataset.Columns, dataset.Rows, int(dataset.get("NumberOfFrames") or 1)), path)
        _check_decoder(dataset, path)
        frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        is_label_map = dataset.SegmentationType == "LABELMAP"
        threshold = int(dataset.get("MaximumFractionalValue") or 1) / 2
        frames_by_segment = defaultdict(list)
        for index in range(len(frames)):
            group = None if is_label_map else get_functional_group(dataset, index, "SegmentIdentificationSequence")
            frames_by_segment[None if group is None else group.ReferencedSegmentNumber].append(index)
        layout = read_frame_layout(dataset, frames, list(frames_by_segment.values()), path)

        structures = []
        for segment in dataset.SegmentSequence:
            number = segment.SegmentNumber
            name = str(segment.get("SegmentLabel") or f"Segment_{number}")
            if is_label_map and (number == dataset.get("PixelPaddingValue", 0) or name == "Background"):
                continue
            frame_indices = frames_by_segment[None if is_label_map else number]
            masks = (frames[index] == number if is_label_map else frames[index] >= threshold for index in frame_indices)
            origin = parse_origin(segment.get("SegmentDescription"), segment.get("SegmentAlgorithmType"))
            structure = Structure.from_mask(name, *_stack_frames(masks, frame_indices, layout), origin)
            structures.append(replace(structure, colour=_read_colour(segment)))
            check_structure_voxels((loaded.voxels.shape for loaded in structures), path)
        header = get_identity_fields(get_dataset_header(dataset))
        return StructureSet(structures, create_grid(layout.size, layout.matrix), header, grid_is_scan=False)


def _stack_frames(
    masks: Iterable[np.ndarray], frame_indices: list[int], layout: FrameLayout
) -> tuple[np.ndarray, np.ndarray]:
    """Return the union of the frames of one segment, and its index-to-physical matrix."""
    slice_ranges = layout.slice_ranges[frame_indices]
    first, stop = (slice_ranges.min(), slice_ranges.max()) if frame_indices else (0, 0)
    volume = np.zeros((stop - first, layout.size[1], layout.size[0]), bool)
    for mask, (low, high), (column, row) in zip(
        masks, slice_ranges - first, layout.pixel_starts[frame_indices], strict=True
    ):
        volume[low:high, row : row + mask.shape[0], column : column + mask.shape[1]] |= mask
    return volume, shift_origin(layout.matrix, (0, 0, first))


def _read_colour(segment: Dataset) -> tuple[float, ...] | None:
    if parse_colour(value := segment.get("RecommendedDisplayCIELabValue"), 2**16 - 1) is None:
        return None
    from highdicom.color import CIELabColor

    return parse_colour(CIELabColor.from_dicom_value(value).to_rgb(clip=True), 255)


def _check_decoder(dataset: Dataset, path: Path) -> None:
    """Require a JPEG-LS decoder if needed. SimpleITK, which decodes compressed CT, cannot open a label map SEG."""
    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if syntax in JPEGLSTransferSyntaxes and not get_decoder(syntax).is_available:
        raise IgrtError(f"{path} is compressed with JPEG-LS. Install pyjpegls, or export the SEG uncompressed.")
