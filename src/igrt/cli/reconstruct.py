"""``igrt reconstruct``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Air,
    Device,
    InterpolatorModel,
    Overwrite,
    Pixel,
    ProjectionInput,
    print_notes,
    show_progress,
    suggest_projection_options,
)
from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.options import DEFAULT_VOXEL_MM, Binning, PatientPosition, PhaseMethod
from igrt.errors import IgrtError


def run_reconstruct_command(
    projections: ProjectionInput,
    geometry: Annotated[Path, typer.Argument(metavar="GEOMETRY.xml", help="An RTK or vendor geometry file.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="A volume or, with --phases, a directory.")],
    phases: Annotated[
        int | None, typer.Option(min=2, max=30, help="The number of breathing phases. Phase 0 is end-inhale.")
    ] = None,
    method: Annotated[PhaseMethod | None, typer.Option(help="How to reconstruct each phase. Default: learned.")] = None,
    size: Annotated[
        tuple[int, int, int] | None, typer.Option(metavar="L P S", help="In voxels. Default: the whole field of view.")
    ] = None,
    spacing: Annotated[
        float | None,
        typer.Option(
            metavar="MM", help=f"Default: {DEFAULT_VOXEL_MM:g}, or with --size the spacing that covers the field."
        ),
    ] = None,
    water_mu: Annotated[
        float, typer.Option(metavar="PER_MM", help="The attenuation coefficient of water (0 HU).")
    ] = WATER_PER_MM,
    trace: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A breathing trace. Default: estimated from the projections.")
    ] = None,
    binning: Annotated[Binning, typer.Option(help="How to sort the projections into phases.")] = Binning.PHASE,
    filled: Annotated[bool, typer.Option("--filled", help="Also write the filled projections of each phase.")] = False,
    patient_position: Annotated[
        PatientPosition | None,
        typer.Option(case_sensitive=False, help="Default: from the geometry file. Without one, no side is named."),
    ] = None,
    planning_ct: Annotated[
        Path | None, typer.Option(metavar="CT", help="Correct scatter and beam hardening against this CT.")
    ] = None,
    correction: Annotated[bool, typer.Option(help="Correct a raw scan's scatter, hardening and dead pixels.")] = True,
    model: InterpolatorModel = None,
    air: Air = None,
    air_scan: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="A projection of air, with the scan's bow-tie filter.")
    ] = None,
    pixel: Pixel = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Reconstruct a cone-beam scan: one volume, or one for each breathing phase."""
    from igrt.core.projections import Projections
    from igrt.io.files import check_inputs_preserved, stage_directory
    from igrt.io.projection_files import read_geometry, read_projections
    from igrt.io.projection_output import write_projections
    from igrt.io.vendor_files import read_patient_position
    from igrt.io.volumes import check_volume_output, write_volume
    from igrt.pipelines.reconstruction import ReconstructionOptions, reconstruct_scan

    phase_options = {
        "--method": method,
        "--trace": trace,
        "--filled": filled,
        "--model": model,
        "--binning": binning != Binning.PHASE,
    }
    if phases is None and (given := [name for name, value in phase_options.items() if value]):
        raise IgrtError(f"--phases is required with {', '.join(given)}. Example: --phases 10.")
    check_inputs_preserved(output_path, projections, geometry, trace, model, planning_ct, air_scan)
    stack, trajectory = read_projections(projections, air, pixel, air_scan), read_geometry(geometry, projections)
    stack = replace(stack, is_raw=stack.is_raw and correction)
    recorded_position = read_patient_position(geometry)
    if patient_position and recorded_position not in (None, patient_position):
        print_notes([f"--patient-position {patient_position} replaces {recorded_position} from {geometry.name}."])
    options = ReconstructionOptions(
        phase_count=phases or 1,
        size=size,
        spacing_mm=spacing,
        water_per_mm=water_mu,
        device=device,
        patient_position=patient_position or recorded_position,
        planning_path=planning_ct,
        method=method or PhaseMethod.LEARNED,
        binning=binning,
        trace_path=trace,
        model_path=model,
    )
    if phases is None:
        check_volume_output(output_path, overwrite)
        with suggest_projection_options(), show_progress() as progress:
            result = reconstruct_scan(stack, trajectory, options, progress)
        write_volume(result.volumes[0], output_path, overwrite)
        print_notes(result.notes)
        return

    from igrt.report.phases import OUTPUT_FILES, REPORT, write_phases

    with (
        suggest_projection_options(),
        show_progress() as progress,
        stage_directory(output_path, overwrite, *OUTPUT_FILES) as directory,
    ):

        def write_filled(phase_index: int, filled_stack: Projections) -> None:
            write_projections(filled_stack, directory / f"filled_{phase_index:02}.mha")

        result = reconstruct_scan(stack, trajectory, options, progress, write_filled if filled else None)
        write_phases(result.volumes, result.breathing, directory, sources=result.sources)
    print_notes([*result.notes, f"Check the breathing signal in {output_path / REPORT}."])
