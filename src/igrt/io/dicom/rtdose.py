"""Reading one RT Dose file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian

from igrt.core import limits
from igrt.core.geometry import set_geometry
from igrt.core.header import DESCRIPTION, get_identity_fields, set_header
from igrt.errors import IgrtError
from igrt.io.dicom.reading import get_dataset_header, open_dataset

_OFFSET_TOLERANCE_MM = 0.02
_MAX_FRAME_DIVISOR = 8


@dataclass(frozen=True)
class DoseScope:
    """The part of a treatment that an RT Dose covers."""

    summation_type: str
    plan_uid: str
    beam_numbers: frozenset[int]
    fraction_group_number: int | None

    @property
    def is_partial(self) -> bool:
        return self.summation_type.startswith(("BEAM", "BRACHY", "CONTROL_POINT"))

    @property
    def is_one_session(self) -> bool:
        return self.summation_type.endswith("SESSION") or self.summation_type == "RECORD"


def read_dose_scope(path: Path) -> DoseScope:
    with open_dataset(path, stop_before_pixels=True) as dataset:
        plans = dataset.get("ReferencedRTPlanSequence") or [Dataset()]
        groups = plans[0].get("ReferencedFractionGroupSequence") or [Dataset()]
        beams = [beam for group in groups for beam in group.get("ReferencedBeamSequence") or []]
        return DoseScope(
            summation_type=str(dataset.get("DoseSummationType") or "PLAN").upper(),
            plan_uid="+".join(str(plan.get("ReferencedSOPInstanceUID") or "") for plan in plans),
            beam_numbers=frozenset(int(beam.ReferencedBeamNumber) for beam in beams),
            fraction_group_number=groups[0].get("ReferencedFractionGroupNumber"),
        )


def read_dose_grid(path: Path) -> sitk.Image:
    """Return the dose in Gy. Uneven frames are interpolated to even ones that include them, if they allow it."""
    with open_dataset(path) as dataset:
        _check_content(dataset, path)
        shape = (int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns))
        limits.check_size(shape[::-1], path)
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        values = dataset.pixel_array.reshape(shape).astype(np.float32)
        values *= float(dataset.DoseGridScaling)
        matrix = np.eye(4)
        matrix[:3, :2] = np.reshape(dataset.ImageOrientationPatient, (2, 3)).T
        matrix[:3, 2], matrix[:3, 3] = np.cross(*matrix[:3, :2].T), dataset.ImagePositionPatient
        offsets = _read_frame_offsets(dataset, matrix, len(values), path)
        values, step_mm = _space_frames_evenly(values[offsets.argsort()], np.sort(offsets), path)
        matrix[:3, 3] += offsets.min() * matrix[:3, 2]
        matrix[:3, :3] *= [*map(float, dataset.PixelSpacing[::-1]), step_mm]
        if not np.isfinite(matrix).all() or not abs(np.linalg.det(matrix)) > 0 or not np.isfinite(values).all():
            raise ValueError("invalid geometry or scaling")
        header = get_dataset_header(dataset)
    image = set_geometry(sitk.GetImageFromArray(values), matrix)
    return set_header(image, get_identity_fields(header) | {DESCRIPTION: header.get(DESCRIPTION, "")})


def _check_content(dataset: Dataset, path: Path) -> None:
    if dataset.Modality != "RTDOSE":
        raise IgrtError(f"{path} is a DICOM {dataset.Modality} object, not a dose. Give an RTDOSE.")
    if (units := str(dataset.get("DoseUnits")).upper()) != "GY":
        raise IgrtError(f"{path} has the dose units {units}, but must be in Gy. Export the absolute dose.")
    if dataset.get("DoseType") == "ERROR":
        raise IgrtError(f"{path} is a dose difference. Give a dose.")
    if "Rows" not in dataset:
        raise IgrtError(f"{path} has no dose grid. Export the dose volume, and not only its DVH.")


def _read_frame_offsets(dataset: Dataset, matrix: np.ndarray, frame_count: int, path: Path) -> np.ndarray:
    """Return the distance of each frame from Image Position (Patient), along the normal."""
    if frame_count == 1:
        return np.zeros(1)
    offsets = np.array(dataset.get("GridFrameOffsetVector") or [], float).reshape(-1)
    if len(offsets) != frame_count:
        raise IgrtError(f"{path} has {frame_count} frames, but {len(offsets)} frame offsets. Export it again.")
    if abs(offsets[0]) < _OFFSET_TOLERANCE_MM:
        return offsets
    if abs(matrix[2, 2]) < 0.9999 or abs(offsets[0] - matrix[2, 3]) > _OFFSET_TOLERANCE_MM:
        raise IgrtError(f"The frame offsets of {path} start neither at 0 nor at its position. Export it again.")
    return (offsets - offsets[0]) * matrix[2, 2]  # they are z coordinates


def _space_frames_evenly(values: np.ndarray, offsets: np.ndarray, path: Path) -> tuple[np.ndarray, float]:
    if len(offsets) == 1:
        return values, 1
    offsets = offsets - offsets[0]
    if (min_gap_mm := np.diff(offsets).min()) < _OFFSET_TOLERANCE_MM:
        raise IgrtError(f"{path} has two frames at the same position. Export it again.")
    if np.allclose(offsets, np.linspace(0, offsets[-1], len(offsets)), rtol=0, atol=3 * _OFFSET_TOLERANCE_MM):
        return values, offsets[-1] / (len(offsets) - 1)
    steps = [offsets[-1] / round(offsets[-1] / min_gap_mm * divisor) for divisor in range(1, _MAX_FRAME_DIVISOR + 1)]
    exact_steps = (
        step for step in steps if np.abs(offsets - (offsets / step).round() * step).max() < _OFFSET_TOLERANCE_MM
    )
    step_mm = next(exact_steps, steps[3])
    frame_count = round(offsets[-1] / step_mm) + 1
    limits.check_size((*values.shape[1:], frame_count), path)
    positions = np.interp(np.arange(frame_count) * step_mm, offsets, np.arange(len(offsets)))
    weights = (1 - np.abs(positions[:, None] - np.arange(len(offsets)))).clip(0).astype(np.float32)
    return np.tensordot(weights, values, 1), step_mm
