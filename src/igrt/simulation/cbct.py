"""A simulated cone-beam scan of a breathing chest, with its ground truth."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.conebeam.projector import Projector
from igrt.conversion.checks import check_hounsfield
from igrt.core.geometry import get_centre
from igrt.core.hounsfield import AIR_HU, WATER_PER_MM
from igrt.core.projections import Detector, Projections, compute_line_integrals, subtract_air_scan
from igrt.core.trajectory import Trajectory
from igrt.io.files import stage_directory
from igrt.io.projection_output import write_projections
from igrt.io.tables import write_csv
from igrt.io.trajectory import write_trajectory
from igrt.io.volumes import write_volume
from igrt.models.devices import choose_device
from igrt.progress import Progress, ignore_progress
from igrt.simulation.breathing import BreathingChest, compute_depth, compute_flow, simulate_trace
from igrt.simulation.cbct_physics import simulate_readings
from igrt.simulation.protocol import ScanProtocol

OUTPUT_FILES = (
    "cbct_projections.mha",
    "cbct_air.mha",
    "cbct_noiseless.mha",
    "cbct_geometry.xml",
    "cbct_breathing.csv",
    "cbct_phase_[0-9][0-9].nrrd",
)
_DEPTH_STEP_MM = 1.0  # projections within one step of depth use the same deformed volume
_FLOW_STEP = 1 / 3


@dataclass(frozen=True, kw_only=True)
class BreathingScan:
    projections: Projections
    noiseless: Projections
    trajectory: Trajectory
    breathing: dict[str, np.ndarray]
    """The ``seconds``, ``phase`` and ``diaphragm_mm`` of each projection."""
    phases: list[sitk.Image]
    """The true volumes in HU, centred on the isocentre. The first is end-inhale."""
    held: Callable[[int, int], Projections]
    """``held(phase_index, phase_count)`` returns a noiseless breath-hold scan in that phase's mean breathing state."""
    readings: Projections | None = None
    """With ``ScanProtocol.physics``, the intensities behind ``projections``."""
    air_scan: np.ndarray | None = None


def simulate_cbct(
    ct: sitk.Image,
    protocol: ScanProtocol,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> BreathingScan:
    """Return a scan of ``ct``, which is treated as end-exhale. The isocentre is the centre of ``ct``."""
    check_hounsfield(ct, "The CT")
    rng = np.random.default_rng(seed)
    torch_device = choose_device(device)
    exhaled = sitk.Maximum(sitk.Cast(sitk.DICOMOrient(ct, "LPS"), sitk.sitkFloat32), float(AIR_HU))
    exhaled.SetOrigin((exhaled.GetOrigin() - get_centre(exhaled)).tolist())
    chest = BreathingChest(exhaled, protocol.motion_mm, protocol.lagging) if protocol.motion_mm else None
    detector = Detector.create_centred(protocol.size, (protocol.pixel_mm,) * 2)

    def deform_ct(diaphragm_mm: float, flow: float) -> sitk.Image:
        return chest.deform_volume(diaphragm_mm / protocol.motion_mm, flow) if chest else exhaled

    def create_projector(diaphragm_mm: float, flow: float) -> Projector:
        return Projector((deform_ct(diaphragm_mm, flow) - AIR_HU) * (WATER_PER_MM / 1000), detector, torch_device)

    rotations = np.arange(protocol.views) / protocol.views
    seconds = rotations * protocol.seconds
    if protocol.phases_in_turn:
        phase = np.arange(protocol.views) % protocol.phases / protocol.phases
        diaphragm_mm = compute_depth(phase) * protocol.motion_mm
    else:
        phase, depth = simulate_trace(seconds, protocol.period_s, protocol.irregularity, rng)
        diaphragm_mm = (depth * protocol.motion_mm / _DEPTH_STEP_MM).round() * _DEPTH_STEP_MM
    flow = (compute_flow(phase) / _FLOW_STEP).round() * _FLOW_STEP if protocol.lagging else np.zeros(protocol.views)
    states = np.column_stack([diaphragm_mm, flow])
    trajectory = Trajectory.create_circular(360 * rotations, offset_u_mm=protocol.offset_mm)

    views = np.empty((protocol.views, *protocol.size[::-1]), np.float32)
    projected_count = 0
    for state in np.unique(states, axis=0):
        projector = create_projector(*state)
        for index in np.flatnonzero((states == state).all(1)).tolist():
            progress(projected_count / protocol.views, "Projecting")
            views[index] = projector.project_view(trajectory, index).cpu().numpy()
            projected_count += 1

    def sample_photon_counts(index: int) -> np.ndarray:
        expected = protocol.photons * np.exp(-views[index])
        return np.random.default_rng([seed, index]).poisson(expected).astype(np.float32).clip(0.5)

    def simulate_breath_hold(phase_index: int, phase_count: int) -> Projections:
        projector = create_projector(*states[np.round(phase * phase_count) % phase_count == phase_index].mean(0))
        return Projections(len(views), detector, lambda index: projector.project_view(trajectory, index).cpu().numpy())

    projections = noiseless = Projections.from_array(views, detector)
    readings = air_scan = None
    if protocol.physics:
        counts, air_scan = simulate_readings(views, detector, protocol.offset_mm, protocol.photons, rng)
        readings = Projections.from_array(counts, detector)
        raw = compute_line_integrals(readings, air_scan.max())
        air = compute_line_integrals(Projections.from_array(air_scan[None], detector), air_scan.max()).view(0)
        projections = subtract_air_scan(raw, air)
    elif protocol.photons:
        projections = compute_line_integrals(Projections(len(views), detector, sample_photon_counts), protocol.photons)
    nominal_phases = np.arange(protocol.phases) / protocol.phases
    nominal_states = zip(compute_depth(nominal_phases) * protocol.motion_mm, compute_flow(nominal_phases), strict=True)
    return BreathingScan(
        projections=projections,
        noiseless=noiseless,
        trajectory=trajectory,
        breathing={"seconds": seconds, "phase": phase, "diaphragm_mm": diaphragm_mm},
        phases=[sitk.Cast(sitk.Round(deform_ct(*state)), sitk.sitkInt16) for state in nominal_states],
        held=simulate_breath_hold,
        readings=readings,
        air_scan=air_scan,
    )


def write_scan(
    scan: BreathingScan, output_directory: Path, overwrite: bool = False, progress: Progress = ignore_progress
) -> None:
    with stage_directory(output_directory, overwrite, *OUTPUT_FILES) as directory:
        write_projections(scan.readings or scan.projections, directory / "cbct_projections.mha", progress=progress)
        if scan.air_scan is not None:
            air_stack = Projections.from_array(scan.air_scan[None], scan.projections.detector)
            write_projections(air_stack, directory / "cbct_air.mha")
        write_projections(scan.noiseless, directory / "cbct_noiseless.mha")
        write_trajectory(scan.trajectory, directory / "cbct_geometry.xml")
        rows = np.column_stack(list(scan.breathing.values())).tolist()
        write_csv([dict(zip(scan.breathing, row, strict=True)) for row in rows], directory / "cbct_breathing.csv")
        for index, phase in enumerate(scan.phases):
            write_volume(phase, directory / f"cbct_phase_{index:02}.nrrd")
