"""Reconstruction of a cone-beam scan as one volume in HU, or as one volume for each breathing phase."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from igrt.conebeam.breathing import BreathingSignal, align_recorded_trace, estimate_breathing
from igrt.conebeam.field_of_view import FieldOfView
from igrt.conebeam.methods import check_model_applies, choose_method
from igrt.conebeam.reconstruction import phase_filling
from igrt.conebeam.reconstruction.compensation import create_compensator
from igrt.conebeam.reconstruction.fdk import Fdk, ViewProvider
from igrt.conebeam.reconstruction.motion_model import MotionModel
from igrt.conebeam.reconstruction.shading import correct_shading
from igrt.conebeam.scan import ConeBeamScan
from igrt.core.geometry import create_image_like
from igrt.core.header import DESCRIPTION, MODALITY, POSITION, UNKNOWN_POSITION, UNKNOWN_POSITION_NOTE, set_header
from igrt.core.hounsfield import AIR_HU, WATER_PER_MM
from igrt.core.options import PatientPosition, PhaseMethod
from igrt.core.projections import Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.models.devices import choose_device
from igrt.progress import Progress, ignore_progress, scale_progress

type Export = Callable[[int, Projections], None]
"""Called with the index of a bin and its filled projections."""
type _BinReconstructor = Callable[[int, np.ndarray, Progress], Tensor]
"""Returns attenuation per mm, given the index of a bin and the indices of its projections."""

_MIN_VIEWS_FOR_BREATHING = 40


class Reconstruction:
    """A cone-beam scan that is loaded for 3D or 4D reconstruction.

    Attributes:
        grid: An image with the geometry of the output volumes, in LPS millimetres with the isocentre at (0, 0, 0).
        notes: Messages for the user about the patient position and the corrections.
        field_mask: Boolean ``[k, j, i]``, true within the field of view. Other voxels are set to -1000 HU.
    """

    def __init__(
        self,
        stack: Projections,
        trajectory: Trajectory,
        size: Sequence[int] | None = None,
        spacing_mm: float | None = None,
        water_per_mm: float = WATER_PER_MM,
        device: str | None = None,
        progress: Progress = ignore_progress,
        patient_position: str | None = None,
        planning_ct: sitk.Image | None = None,
    ) -> None:
        """Read all projections into the memory of ``device``.

        Args:
            stack: The projections, each ``[v, u]``, as line integrals or as transmission I/I0, which is recognised.
            trajectory: The geometry of each projection, in degrees and mm.
            size: The number of voxels along L, P and S. By default, enough to cover the field of view.
            spacing_mm: The isotropic voxel size, from 0.05 to 50. By default 2 or, with ``size``, the spacing that
                covers the diameter of the field of view.
            water_per_mm: The linear attenuation coefficient that becomes 0 HU, from 0.0001 to 1.
            device: ``cpu``, ``cuda`` or ``mps``. By default, the fastest one available.
            progress: Called with the fraction done and the current step.
            patient_position: ``HFS``, ``FFS``, ``HFP`` or ``FFP``. Without it, the axes are those of the room, which
                are LPS only for ``HFS``, and the header of each volume says that the position is unknown.
            planning_ct: The reference for correcting scatter and beam hardening. Without it, only a ``stack`` whose
                ``is_raw`` is True is corrected, by making its soft tissue uniform.

        Raises:
            IgrtError: An argument is out of range, ``device`` is unavailable, ``stack`` and ``trajectory`` differ in
                length, ``stack`` holds raw intensities or has no pixel size, the detector does not cover the axis of
                rotation, the source is over 20° from the plane of rotation, or the arc is too short.
                A full fan needs half a rotation, and a half fan needs a full rotation.
        """
        if not 1e-4 <= water_per_mm <= 1:
            raise IgrtError(
                f"water_per_mm must be between 0.0001 and 1, got {water_per_mm}. The default is {WATER_PER_MM}."
            )
        self._device = device
        self._position = PatientPosition.parse_value(patient_position, "patient_position") if patient_position else None
        self._reversed_axes = self._position.reversed_axes if self._position else ()
        self.grid = FieldOfView.from_geometry(stack.detector, trajectory).create_grid(size, spacing_mm)
        self._voxel_mm = self.grid.GetSpacing()[0]
        self._attenuation_scale = WATER_PER_MM / water_per_mm
        self.scan = ConeBeamScan.load(stack, trajectory, self._voxel_mm, choose_device(device), progress, water_per_mm)
        self.scan.views.mul_(self._attenuation_scale)
        self.notes = [] if self._position else [UNKNOWN_POSITION_NOTE]
        if stack.is_raw or planning_ct is not None:
            progress(1, "Correcting scatter and beam hardening")
            self.notes += correct_shading(self.scan, stack, planning_ct, self._reversed_axes)
        self._fdk = Fdk(self.scan, self.grid)
        self.field_mask = self.scan.create_field_mask(self.grid).flip(self._reversed_axes).cpu().numpy()

    def average(self, progress: Progress = ignore_progress) -> sitk.Image:
        """Reconstruct one volume from all projections with FDK. Breathing motion is averaged.

        Args:
            progress: Called with the fraction done and the current step.

        Returns:
            The volume in HU, as 16-bit integers on ``grid``. As a NumPy array, its axes are ``[k, j, i]``, which run
            along S, P and L.

        Raises:
            Cancelled: ``progress`` raised it.
        """
        return self._convert_to_image(self._fdk(progress=progress), "CBCT")

    def breathing(self, trace: np.ndarray | None = None) -> BreathingSignal:
        """Find the breathing depth and phase at each projection.

        Args:
            trace: A recorded signal with one value per projection: an amplitude in any unit and of either polarity,
                or a phase in cycles, radians or percent. By default, the signal is estimated from the projections.

        Returns:
            The signal, whose phase runs from 0 at one end-inhale to 1 at the next. Its ``bins`` method gives the
            ``bins`` argument of ``phases``.

        Raises:
            IgrtError: The scan has fewer than 40 projections or 3 breaths; there is no ``trace`` and the projections
                show no breathing; or ``trace`` has the wrong length, is flat or does not match the projections.
        """
        scan = self.scan
        view_count = len(scan.views)
        if trace is not None and len(trace) != view_count:
            raise IgrtError(
                f"The breathing trace must have one value for each of the {view_count} projections, "
                f"got {len(trace)} values."
            )
        if view_count < _MIN_VIEWS_FOR_BREATHING:
            raise IgrtError(
                f"A breathing signal needs at least {_MIN_VIEWS_FOR_BREATHING} projections, got {view_count}. "
                "Reconstruct without phases."
            )
        row_mm = scan.detector.pixel_mm[1] * scan.trajectory.source_mm[0] / scan.trajectory.detector_mm[0]
        profiles = scan.views.mean(2).flip([1] if 0 in self._reversed_axes else [])  # from the feet to the head
        estimated = estimate_breathing(profiles.cpu().numpy(), row_mm, scan.arc.length)
        if trace is not None:
            return align_recorded_trace(trace, estimated)
        if estimated is None:
            raise IgrtError(
                "No breathing was found in the projections. Reconstruct without phases, or give a breathing trace."
            )
        return estimated

    def phases(
        self,
        breathing: BreathingSignal,
        bins: Sequence[np.ndarray],
        method: str = PhaseMethod.LEARNED,
        model: str | Path | None = None,
        progress: Progress = ignore_progress,
        export: Export | None = None,
    ) -> Iterator[sitk.Image]:
        """Reconstruct one volume for each respiratory bin.

        Args:
            breathing: The result of ``Reconstruction.breathing``.
            bins: The projection indices of each bin, from ``BreathingSignal.bins``.
            method: ``learned``, ``residual``, ``linear``, ``mckinnon-bates`` or ``binned``. See docs/methods.md.
            model: A ``.safetensors`` interpolator for the learned method. By default, the bundled one.
            progress: Called with the fraction done and the current step.
            export: Called with each bin's index and its filled projections: line integrals ``[v, u]`` at every angle
                of the scan, with the pixels binned to suit the voxel size.

        Returns:
            An iterator that reconstructs the volumes in the order of ``bins``. Each is in HU, as 16-bit integers on
            ``grid``. As a NumPy array, its axes are ``[k, j, i]``, which run along S, P and L.

        Raises:
            IgrtError: ``method`` is unknown, ``model`` is invalid or given for another method, or ``export`` is given
                for ``mckinnon-bates`` or ``binned``. It is raised when the first volume is requested.
        """
        method = PhaseMethod.parse_value(method, "method")
        if export and not method.fills_projections:
            names = ", ".join(option for option in PhaseMethod if option.fills_projections)
            raise IgrtError(f"The {method} method fills no projections to export. Choose one of {names}.")
        check_model_applies(method, model)
        setup_end = 0.75 if method == PhaseMethod.LEARNED else 0.0
        reconstruct_bin = self._create_bin_reconstructor(
            method, breathing, model, export, scale_progress(progress, 0, setup_end)
        )
        for bin_index, view_indices in enumerate(bins):
            start, end = (setup_end + (1 - setup_end) * count / len(bins) for count in (bin_index, bin_index + 1))
            bin_progress = scale_progress(progress, start, end)
            yield self._convert_to_image(reconstruct_bin(bin_index, view_indices, bin_progress), f"4D-CBCT, {method}")

    def _create_bin_reconstructor(
        self,
        method: PhaseMethod,
        breathing: BreathingSignal,
        model: str | Path | None,
        export: Export | None,
        progress: Progress,
    ) -> _BinReconstructor:
        """Do the work that all bins have in common, and return the function that reconstructs one bin."""
        fdk = self._fdk
        if method == PhaseMethod.BINNED:
            return lambda _, view_indices, bin_progress: fdk(indices=view_indices, progress=bin_progress)
        if method == PhaseMethod.MCKINNON_BATES:
            average = fdk()
            residuals = phase_filling.compute_breathing_residuals(self.scan, breathing, self._voxel_mm)

            def correct_average(_: int, view_indices: np.ndarray, bin_progress: Progress) -> Tensor:
                return average + fdk(
                    lambda batch: residuals[batch], view_indices, is_residual=True, progress=bin_progress
                )

            return correct_average
        if method == PhaseMethod.LEARNED:
            return self._create_compensator(breathing, model, export, progress)
        if method == PhaseMethod.LINEAR:
            fill_bin = phase_filling.create_linear_filler(self.scan)
        else:
            residuals = phase_filling.compute_breathing_residuals(self.scan, breathing, self._voxel_mm)
            fill_bin = phase_filling.create_residual_filler(self.scan, residuals)

        def reconstruct_filled(bin_index: int, view_indices: np.ndarray, bin_progress: Progress) -> Tensor:
            get_views = fill_bin(view_indices)
            if export:
                get_views = self._export_views(get_views, bin_index, export)
            return fdk(get_views, progress=bin_progress)

        return reconstruct_filled

    def _create_compensator(
        self, breathing: BreathingSignal, model: str | Path | None, export: Export | None, progress: Progress
    ) -> _BinReconstructor:
        interpolator = choose_method(model=model, device=self._device)
        motion_model = MotionModel(self.scan, breathing).fit(self._voxel_mm, progress)
        reconstruct_phase = create_compensator(self.scan, self._fdk, self.grid, breathing, motion_model, interpolator)
        if export:
            fill_bin = phase_filling.create_motion_filler(self.scan, breathing, motion_model, interpolator)

        def reconstruct_bin(bin_index: int, view_indices: np.ndarray, bin_progress: Progress) -> Tensor:
            bin_progress(0, "Reconstructing")
            if export:
                self._export_views(fill_bin(view_indices), bin_index, export)
            return reconstruct_phase(view_indices)

        return reconstruct_bin

    def _export_views(self, get_views: ViewProvider, bin_index: int, export: Export) -> ViewProvider:
        """Compute all projections and pass them to ``export``. Return a provider of the stored projections."""
        filled = torch.empty_like(self.scan.views)
        for batch_indices in np.arange(len(filled))[:, None]:
            filled[batch_indices.tolist()] = get_views(batch_indices)

        virtual = self.scan.virtual_detector

        def read_view(index: int) -> np.ndarray:
            view = filled[index].cpu()
            if virtual:  # the export must match the scan's geometry
                view = virtual.restore_view(view, index)
            return view.numpy() / self._attenuation_scale

        detector = virtual.physical_detector if virtual else self.scan.detector
        export(bin_index, Projections(len(filled), detector, read_view))
        return lambda batch_indices: filled[batch_indices]

    def _convert_to_image(self, attenuation: Tensor, description: str) -> sitk.Image:
        rounded = (attenuation * (1000 / WATER_PER_MM) + AIR_HU).round_().clamp_(-32768, 32767).short()
        hu = rounded.flip(self._reversed_axes).cpu().numpy()
        hu[~self.field_mask] = AIR_HU
        if self._position is None:
            description += ", SIDES UNKNOWN"
        header = {MODALITY: "CT", DESCRIPTION: description, POSITION: str(self._position or UNKNOWN_POSITION)}
        return set_header(create_image_like(hu, self.grid), header)
