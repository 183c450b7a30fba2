"""Limits on input sizes and settings. Sizes are checked from headers, before memory is allocated."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import gt

from igrt.errors import IgrtError

MAX_VOXELS = 512 * 512 * 2048
MAX_VOLUME_BYTES = 4 * MAX_VOXELS
MAX_STRUCTURE_VOXELS = 2_000_000_000
"""Summed over the bounding boxes of one file's structures."""
SPACING_RANGE_MM = (0.02, 100)
MAX_EXTENT_MM = (2000, 2000, 10_000)
MAX_FILES = 50_000
MAX_ARCHIVE_BYTES = 8_000_000_000
MAX_VIEWS = 20_000
MAX_SCENE_PIXELS = 1_500_000_000


def check_size(size: Sequence[int], name: object) -> None:
    if math.prod(size) > MAX_VOXELS:
        shape = " x ".join(str(count) for count in size)
        raise IgrtError(f"{name} has {shape} voxels, past the limit of {MAX_VOXELS:,}. Crop or resample the image.")


def check_spacing(spacing_mm: Sequence[float], size: Sequence[int], name: object) -> None:
    """Reject a spacing that is not in millimetres. Filters sized in millimetres would exhaust memory."""
    low, high = SPACING_RANGE_MM
    extents_mm = sorted(mm * count for mm, count in zip(spacing_mm, size, strict=True))
    finest = min(spacing_mm)
    coarsest = max(spacing_mm)
    # A small field of view can have pixels this fine, but not slices this thin.
    is_in_centimetres = finest < 0.099 and coarsest < 0.6
    if finest < low or coarsest > high or is_in_centimetres or any(map(gt, extents_mm, MAX_EXTENT_MM)):
        raise IgrtError(
            f"{name} has a voxel spacing of {' x '.join(f'{mm:g}' for mm in spacing_mm)} mm and spans "
            f"{extents_mm[-1]:g} mm, which is implausible for a patient scan. "
            "Save the image with its spacing in millimetres."
        )


def check_structure_voxels(box_sizes: Iterable[Sequence[int]], name: object) -> None:
    if (voxel_count := sum(map(math.prod, box_sizes))) > MAX_STRUCTURE_VOXELS:
        raise IgrtError(
            f"The structures of {name} span {voxel_count:,} voxels, past the limit of {MAX_STRUCTURE_VOXELS:,}. "
            "Export fewer structures."
        )


def check_ranges(settings: Mapping[str, float], limits: Mapping[str, tuple[float, float]], subject: str) -> None:
    """Reject a setting outside its inclusive range in ``limits``. ``subject`` starts the error message."""
    for name, (low, high) in limits.items():
        if not low <= settings[name] <= high:
            raise IgrtError(f"{subject}'s {name} is {settings[name]}, but must be between {low} and {high}.")
