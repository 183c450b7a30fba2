"""Every phase reconstruction method, on a simulated scan of the torso phantom."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from igrt.conebeam.reconstruction import Reconstruction
from igrt.conebeam.reconstruction.accuracy import compute_rmse, find_scored_regions
from igrt.core.options import PatientPosition, PhaseMethod
from igrt.pipelines.reconstruction import ReconstructionOptions, ReconstructionResult, reconstruct_scan
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import TUMOUR_MM, create_torso_phantom

_PROTOCOL = ScanProtocol(views=440, size=(128, 96), pixel_mm=4.2, photons=1e6, phases=1)
_PHASE_COUNT, _SIZE, _VOXEL_MM = 8, (86, 62, 56), 4.0


@dataclass(frozen=True, eq=False)
class ConeBeamDemoResult:
    reconstruction: ReconstructionResult
    end_inhale: dict[str, np.ndarray]
    """HU ``[slice, y, x]`` by method, from the simplest to the default."""
    truth: np.ndarray
    rmse_hu: dict[str, dict[str, float]]
    """By method and region."""
    tumour_row: int


def run_cone_beam_demo(device: str | None = None, progress: Progress = ignore_progress) -> ConeBeamDemoResult:
    scan = simulate_cbct(create_torso_phantom(), _PROTOCOL, device=device, progress=scale_progress(progress, 0, 0.2))
    options = ReconstructionOptions(
        phase_count=_PHASE_COUNT,
        size=_SIZE,
        spacing_mm=_VOXEL_MM,
        device=device,
        patient_position=PatientPosition.HFS,
        comparison_methods=[method for method in reversed(PhaseMethod) if method != PhaseMethod.LEARNED],
        comparison_phase_count=1,
    )
    result = reconstruct_scan(scan.projections, scan.trajectory, options, scale_progress(progress, 0.2, 1))
    volumes = result.comparison_volumes | {PhaseMethod.LEARNED: result.volumes}
    end_inhale = {str(method): sitk.GetArrayFromImage(phases[0]) for method, phases in volumes.items()}

    inhale_hold, exhale_hold = (
        Reconstruction(scan.held(index, _PHASE_COUNT), scan.trajectory, _SIZE, _VOXEL_MM, device=device)
        for index in (0, _PHASE_COUNT // 2)
    )
    truth, end_exhale = (sitk.GetArrayFromImage(each.average()) for each in (inhale_hold, exhale_hold))
    regions = find_scored_regions(truth, end_exhale, inhale_hold.field_mask)
    rmse_hu = {
        method: {region: compute_rmse(hu, truth, mask) for region, mask in regions.items()}
        for method, hu in end_inhale.items()
    }
    tumour_row = inhale_hold.grid.TransformPhysicalPointToIndex(TUMOUR_MM)[1]
    return ConeBeamDemoResult(result, end_inhale, truth, rmse_hu, tumour_row)
