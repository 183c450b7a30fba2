"""A site's MVCT or kVCT scans, as blocks of consecutive slices that are suitable for training."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.conversion.checks import check_hounsfield
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.header import MODALITY, MODEL, PATIENT, Header, get_header, is_megavoltage, set_header
from igrt.core.hounsfield import BODY_THRESHOLD_HU, MIN_HU
from igrt.core.orientation import Orientation
from igrt.errors import IgrtError
from igrt.io.dicom.catalogue import read_catalogue
from igrt.io.dicom.series import read_series
from igrt.io.image_files import IMAGE_SUFFIXES
from igrt.io.volumes import read_volume
from igrt.progress import Progress, ignore_progress, scale_progress

type Kind = Literal["MVCT", "kVCT"]

MAX_SLICES = 12_000
_METAL_HU = {"MVCT": 2000, "kVCT": 2900}  # some scanners clip at 2976
_MIN_BODY_AREA_MM2 = 1000
_MARGIN_MM = 12
_VALIDATION_RATIO = 0.2


@dataclass(frozen=True, eq=False)
class SliceBlock:
    patient: str
    """Used only for grouping. It may be a file name that identifies the patient, so it is never stored."""
    hu: np.ndarray
    """Axial slices, cropped to the body."""
    spacing: tuple[float, ...]

    def get_slices(self, start: int, count: int) -> "SliceBlock":
        return replace(self, hu=self.hu[start : start + count])

    def get_central_slices(self, count: int) -> "SliceBlock":
        return self.get_slices(max(len(self.hu) - count, 0) // 2, count)

    def to_image(self) -> sitk.Image:
        grid = create_centred_grid(self.hu.shape[::-1], self.spacing[::-1], (0, 0, 0))
        return set_header(create_image_like(self.hu, grid), {MODALITY: "CT"})


@dataclass(frozen=True)
class SiteScans:
    training: list[SliceBlock]
    validation: list[SliceBlock]
    notes: list[str]

    @property
    def blocks(self) -> list[SliceBlock]:
        return self.training + self.validation

    def describe_content(self) -> dict[str, object]:
        """Return the patient and slice counts, and a digest of the content. File names may identify patients."""
        central_slices = b"".join(block.get_central_slices(1).hu.tobytes() for block in self.blocks)
        splits = {"training": self.training, "validation": self.validation}
        counts = {name: [len(group_by_patient(blocks)), count_slices(blocks)] for name, blocks in splits.items()}
        return counts | {"digest": hashlib.sha256(central_slices).hexdigest()[:16]}


def count_slices(blocks: Sequence[SliceBlock]) -> int:
    return sum(len(block.hu) for block in blocks)


def group_by_patient(blocks: Sequence[SliceBlock]) -> list[list[SliceBlock]]:
    return [
        [block for block in blocks if block.patient == each]
        for each in dict.fromkeys(block.patient for block in blocks)
    ]


def get_central_block(blocks: Sequence[SliceBlock], count: int) -> SliceBlock:
    return max(blocks, key=lambda block: len(block.hu)).get_central_slices(count)


def read_site_scans(
    mvct_directory: Path,
    kvct_directory: Path,
    ranges: Sequence[slice] = (slice(None),) * 2,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> tuple[SiteScans, SiteScans]:
    """Return the MVCTs and the kVCTs, each split by patient into training and validation blocks.

    ``ranges`` select slices of each scan, counted from the feet. A held-out patient is held out of both kinds.
    """
    mv, mv_notes = _read_blocks(mvct_directory, "MVCT", ranges[0], scale_progress(progress, 0, 0.5))
    kv, kv_notes = _read_blocks(kvct_directory, "kVCT", ranges[1], scale_progress(progress, 0.5, 1))
    if {block.get_central_slices(1).hu.tobytes() for block in mv} & {
        block.get_central_slices(1).hu.tobytes() for block in kv
    }:
        raise IgrtError("The same scan was read as an MVCT and as a kVCT. Use a separate directory for each kind.")
    rng = np.random.default_rng(seed)
    held_out: set[str] = set()
    mv_patients, kv_patients = (list(dict.fromkeys(block.patient for block in blocks)) for blocks in (mv, kv))
    for patients in (mv_patients, kv_patients):
        target_count = max(round(_VALIDATION_RATIO * len(patients)), 1) if len(patients) > 1 else 0
        candidates = rng.permutation([patient for patient in patients if patient not in held_out]).tolist()
        candidates.sort(key=lambda patient: patient in mv_patients)
        held_out |= set(candidates[: max(target_count - len(held_out & set(patients)), 0)])
    return SiteScans(*_split_blocks(mv, held_out, mvct_directory), mv_notes), SiteScans(
        *_split_blocks(kv, held_out, kvct_directory), kv_notes
    )


def _split_blocks(
    blocks: list[SliceBlock], held_out: set[str], directory: Path
) -> tuple[list[SliceBlock], list[SliceBlock]]:
    training = [block for block in blocks if block.patient not in held_out]
    validation = [block for block in blocks if block.patient in held_out]
    if training and validation:
        return training, validation
    if count_slices(blocks) < 2:
        raise IgrtError(f"{directory} must contain at least 2 usable slices, got 1. Add more scans.")
    *training, longest = sorted(blocks, key=lambda block: len(block.hu))
    split_index = len(longest.hu) - max(round(_VALIDATION_RATIO * len(longest.hu)), 1)
    if split_index > 0:
        training.append(longest.get_slices(0, split_index))
    return training, [longest.get_slices(split_index, len(longest.hu))]


def _read_blocks(
    directory: Path, kind: Kind, slice_range: slice, progress: Progress
) -> tuple[list[SliceBlock], list[str]]:
    if not directory.is_dir():
        raise IgrtError(f"{directory} is not a directory. Specify a directory of {kind} scans.")
    blocks: list[SliceBlock] = []
    excluded_counts: Counter[str] = Counter()
    for patient, image in _read_scans(directory, kind, excluded_counts, progress):
        orientation = Orientation.from_image(image)
        hu = orientation.to_axial(sitk.GetArrayViewFromImage(image))[slice_range]
        has_metal = hu.max((1, 2), initial=0) >= _METAL_HU[kind]
        has_body = (hu > BODY_THRESHOLD_HU).sum((1, 2)) * np.prod(orientation.spacing[1:]) >= _MIN_BODY_AREA_MM2
        excluded_counts["slices with metal"] += int(has_metal.sum())
        if len(hu):
            for (span,) in ndimage.find_objects(ndimage.label(has_body & ~has_metal)[0]):
                blocks.append(SliceBlock(patient, _crop_to_body(hu[span], orientation.spacing), orientation.spacing))
        if count_slices(blocks) > MAX_SLICES:
            raise IgrtError(f"{directory} has more than {MAX_SLICES:,} slices. Use fewer scans or a slice range.")
    notes = [f"Excluded from the {kind}s: {count} {reason}." for reason, count in excluded_counts.items() if count]
    if not blocks:
        raise IgrtError(
            " ".join([f"{directory} has no usable {kind} slices. Check the directory and the slice range.", *notes])
        )
    return blocks, notes


def _read_scans(
    directory: Path, kind: Kind, excluded_counts: Counter[str], progress: Progress
) -> Iterator[tuple[str, sitk.Image]]:
    """Yield the patient and the image of each scan. Without a patient ID, the top-level entry's name is used."""
    files = [
        path
        for path in sorted(directory.rglob("[!.]*"))
        if path.name.lower().endswith((*IMAGE_SUFFIXES, ".mhd", ".nhdr"))
    ]
    sources: list[tuple[Path, Header, Callable[[], sitk.Image]]]
    sources = [(path, {}, partial(read_volume, path)) for path in files if ".seg." not in path.name.lower()]
    sources += [(each.path, each.header, partial(read_series, each)) for each in read_catalogue(directory).series]
    for index, (path, header, read) in enumerate(sources):
        progress(index / len(sources), f"Reading the {kind}s")
        try:
            if not (exclusion_reason := _get_exclusion_reason(header, kind)):
                check_hounsfield(image := read(), str(path))
                exclusion_reason = _get_exclusion_reason(header := get_header(image), kind)
        except IgrtError:
            exclusion_reason = "scans that are damaged or not CT in HU (convert one to see the error)"
        if exclusion_reason:
            excluded_counts[exclusion_reason] += 1
        else:
            yield header.get(PATIENT) or path.relative_to(directory).parts[0], image


def _get_exclusion_reason(header: Header, kind: Kind) -> str:
    """Return why a scan cannot be used as ``kind``, or an empty string."""
    if MODEL in header:
        return "converted scans"
    if is_megavoltage(header) is (kind == "kVCT") or header.get(MODALITY, "CT").upper() != "CT":
        return "scans whose header (modality, KVP or description) indicates another scan type"
    return ""


def _crop_to_body(hu: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    body = ndimage.uniform_filter(hu.max(0), 5) > BODY_THRESHOLD_HU
    (box,) = ndimage.find_objects((body | ~body.any()).astype(int))
    margins = (round(_MARGIN_MM / mm) for mm in spacing[1:])
    rows, columns = (
        slice(max(span.start - margin, 0), span.stop + margin) for span, margin in zip(box, margins, strict=True)
    )
    return np.rint(hu[:, rows, columns].clip(min=MIN_HU)).astype(np.int16)
