"""Reconstructing a cone-beam scan: one volume, or one for each breathing phase."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from igrt.core.header import UNKNOWN_POSITION
from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.options import Binning, PhaseMethod
from igrt.core.projections import Projections
from igrt.core.provenance import DIGEST_LENGTH, Source, identify_files
from igrt.core.trajectory import Trajectory
from igrt.io.traces import read_trace
from igrt.io.volumes import read_volume
from igrt.progress import Progress, ignore_progress, scale_progress

if TYPE_CHECKING:
    from igrt.conebeam.reconstruction import Export


@dataclass(frozen=True, kw_only=True)
class ReconstructionOptions:
    phase_count: int = 1
    """With 1, all projections give one volume, and the phase options below do not apply."""
    size: Sequence[int] | None = None
    """Voxels along L, P and S. By default, the whole field of view."""
    spacing_mm: float | None = None
    """By default ``DEFAULT_VOXEL_MM`` or, with ``size``, the spacing that covers the field of view."""
    water_per_mm: float = WATER_PER_MM
    device: str | None = None
    patient_position: str | None = None
    planning_path: Path | None = None
    """The reference for correcting scatter and beam hardening."""
    method: str = PhaseMethod.LEARNED
    binning: str = Binning.PHASE
    trace_path: Path | None = None
    model_path: Path | None = None
    comparison_methods: Sequence[str] = ()
    """Also reconstruct the phases with each of these."""
    comparison_phase_count: int | None = None
    """Limits ``comparison_methods`` to the first phases."""


@dataclass(frozen=True, eq=False)
class ReconstructionResult:
    volumes: list[sitk.Image]
    breathing: dict[str, np.ndarray] = field(default_factory=dict)
    """The ``depth``, ``phase`` and ``bin`` of each projection. Empty for one volume."""
    comparison_volumes: dict[str, list[sitk.Image]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)


def reconstruct_scan(
    stack: Projections,
    trajectory: Trajectory,
    options: ReconstructionOptions,
    progress: Progress = ignore_progress,
    on_filled: "Export | None" = None,
) -> ReconstructionResult:
    """``on_filled(phase_index, stack)`` receives the filled projections of each phase."""
    from igrt.conebeam.reconstruction import Reconstruction  # it imports torch, and the scene imports this module

    trace = read_trace(options.trace_path) if options.trace_path and options.phase_count > 1 else None
    reconstruction = Reconstruction(
        stack,
        trajectory,
        options.size,
        options.spacing_mm,
        options.water_per_mm,
        options.device,
        scale_progress(progress, 0, 0.05),
        options.patient_position,
        read_volume(options.planning_path) if options.planning_path else None,
    )
    notes = list(reconstruction.notes)
    if reconstruction.scan.was_transmission:
        notes.append("The projections are transmission I/I0, and were converted to line integrals.")
    if options.phase_count == 1:
        return ReconstructionResult([reconstruction.average(scale_progress(progress, 0.05, 1))], notes=notes)

    breathing = reconstruction.breathing(trace)
    bins = breathing.bins(options.phase_count, options.binning)
    end = 0.9 if options.comparison_methods else 1
    volumes = list(
        reconstruction.phases(
            breathing, bins, options.method, options.model_path, scale_progress(progress, 0.05, end), on_filled
        )
    )
    comparison_bins, comparison_progress = bins[: options.comparison_phase_count], scale_progress(progress, end, 1)
    comparison_volumes = {
        method: list(reconstruction.phases(breathing, comparison_bins, method, progress=comparison_progress))
        for method in options.comparison_methods
    }
    return ReconstructionResult(
        volumes, breathing.to_columns(bins), comparison_volumes, notes, _list_sources(stack, options)
    )


def _list_sources(stack: Projections, options: ReconstructionOptions) -> list[Source]:
    from igrt.models.file import BUNDLED_INTERPOLATOR

    digest = hashlib.sha256(stack.view(stack.count // 2).tobytes()).hexdigest()[:DIGEST_LENGTH]
    size = "{} x {}".format(*stack.detector.size)
    model_path = (options.model_path or BUNDLED_INTERPOLATOR) if options.method == PhaseMethod.LEARNED else None
    paths = {"Interpolator": model_path, "Breathing trace": options.trace_path, "Planning CT": options.planning_path}
    return [
        Source("Projections", f"{stack.count} of {size} pixels; the digest is of the middle one", digest),
        Source("Method", f"{options.method}, binned by {options.binning}"),
        Source("Patient position", options.patient_position or UNKNOWN_POSITION),
        *identify_files(paths),
    ]
