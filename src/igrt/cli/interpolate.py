"""``igrt interpolate``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Air,
    Device,
    InterpolatorModel,
    Json,
    Overwrite,
    Pixel,
    ProjectionInput,
    print_notes,
    print_scores,
    show_progress,
    suggest_projection_options,
)
from igrt.core.options import InterpolationMethod
from igrt.errors import IgrtError


def run_interpolate_command(
    projections: ProjectionInput,
    output_path: Annotated[
        Path, typer.Argument(metavar="OUT", help=".mha, .nrrd, .tif, or no extension for a directory.")
    ],
    geometry: Annotated[
        Path | None, typer.Option(metavar="XML", help="The scan's geometry. The new geometry is written beside OUT.")
    ] = None,
    method: Annotated[
        InterpolationMethod, typer.Option(help="registration uses optical flow.")
    ] = InterpolationMethod.LEARNED,
    model: InterpolatorModel = None,
    air: Air = None,
    pixel: Pixel = None,
    evaluate: Annotated[
        int | None,
        typer.Option(metavar="N", help="Keep one projection in N, score each method, and write OUT as HTML."),
    ] = None,
    device: Device = None,
    json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Interpolate a new cone-beam projection between each pair of neighbours."""
    from igrt.io.files import check_inputs_preserved, check_output
    from igrt.io.projection_files import read_geometry, read_projections
    from igrt.io.projection_output import write_projections, write_with_geometry
    from igrt.pipelines.interpolation import InterpolationOptions, evaluate_interpolation, interpolate_scan

    check_inputs_preserved(output_path, projections, geometry, model)
    stack = read_projections(projections, air, pixel)
    trajectory = read_geometry(geometry, projections) if geometry else None
    options = InterpolationOptions(method=method, model_path=model, device=device)
    if evaluate is not None:
        from igrt.report.interpolation import write_interpolation_report

        if output_path.suffix != ".html":
            raise IgrtError(f"With --evaluate, OUT is a report and must end in .html, got {output_path}.")
        check_output(output_path, overwrite)
        with suggest_projection_options(), show_progress() as progress:
            evaluation = evaluate_interpolation(stack, trajectory, options, evaluate, progress).evaluation
        write_interpolation_report(evaluation, output_path, overwrite)
        print_scores(evaluation.scores, json)
        return

    result = interpolate_scan(stack, trajectory, options)
    with suggest_projection_options(), show_progress() as progress:
        if result.trajectory is None:
            write_projections(result.stack, output_path, overwrite, progress)
            return
        geometry_path = write_with_geometry(result.stack, result.trajectory, output_path, overwrite, geometry, progress)
    print_notes([f"The new geometry is {geometry_path}."])
