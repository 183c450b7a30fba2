"""``igrt register`` and ``igrt propagate``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Force,
    Json,
    Labels,
    Mvct,
    Overwrite,
    PlanningCt,
    Structures,
    parse_label_names,
    print_json,
    print_notes,
    show_progress,
)


def run_register_command(
    mvct: Mvct,
    planning_ct: PlanningCt,
    output_path: Annotated[Path, typer.Argument(metavar="OUT.tfm", help="An ITK transform, or .dcm for DICOM REG.")],
    region: Annotated[
        tuple[float, float, float, float, float, float] | None,
        typer.Option(metavar="L0 L1 P0 P1 S0 S1", help="Use only this box of the MVCT, in LPS mm."),
    ] = None,
    initial: Annotated[Path | None, typer.Option(help="Refine this transform instead of searching.")] = None,
    json: Json = False,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Register the planning CT rigidly to the MVCT. The transform maps MVCT points to planning CT points."""
    from igrt.pipelines.registration import RegistrationOptions, register_files

    options = RegistrationOptions(
        mvct_path=mvct,
        planning_path=planning_ct,
        output_path=output_path,
        region=region,
        initial_path=initial,
        force=force,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        parameters, correlation = register_files(options, progress)
    if json:
        print_json(vars(parameters) | {"correlation": correlation})
    else:
        print(f"{parameters.describe_motion()} Edge correlation {correlation:.2f}.")


def run_propagate_command(
    mvct: Mvct,
    planning_ct: PlanningCt,
    contours: Annotated[Path, typer.Argument(metavar="CONTOURS", help="The planning contours.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help="Any output format of igrt contours.")],
    rigid: Annotated[bool, typer.Option("--rigid", help="Move the contours without deforming them.")] = False,
    transform: Annotated[
        Path | None, typer.Option(help="Use this rigid registration instead of computing one.")
    ] = None,
    deformation: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the deformation: .h5 (ITK), .nrrd (vector field) or .dcm."),
    ] = None,
    structure: Structures = None,
    label: Labels = None,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Propagate the planning contours to a raw or converted MVCT, as a starting point for editing."""
    from igrt.pipelines.propagation import PropagationOptions, propagate_files

    options = PropagationOptions(
        mvct_path=mvct,
        planning_path=planning_ct,
        contours_path=contours,
        output_path=output_path,
        transform_path=transform,
        deformation_path=deformation,
        rigid=rigid,
        structures=structure or (),
        label_names=parse_label_names(label),
        force=force,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        notes = propagate_files(options, progress)
    print_notes(notes)
