"""``igrt dvh``, ``igrt gamma`` and ``igrt complete``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Force,
    GeneratorModel,
    Json,
    Labels,
    Mvct,
    Overwrite,
    PlanningCt,
    Structures,
    VolumeOutput,
    parse_label_names,
    print_json,
    print_notes,
    print_table,
    show_progress,
)

_DOSE_HELP = "An RTDOSE, a DICOM directory, or a volume file in Gy."
_CURVE_POINT_COUNT = 1001


def run_dvh_command(
    dose: Annotated[Path, typer.Argument(metavar="DOSE", help=_DOSE_HELP)],
    contours: Annotated[Path, typer.Argument(metavar="CONTOURS", help="RTSTRUCT, SEG, .seg.nrrd or label map.")],
    image: Annotated[Path | None, typer.Option(metavar="CT", help="The scan of the contours.")] = None,
    transform: Annotated[Path | None, typer.Option(help="Maps points of CONTOURS to points of DOSE.")] = None,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Such as D95, D2cc, V20Gy or V20Gy[cc]. Can be repeated.")
    ] = None,
    structure: Structures = None,
    label: Labels = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a report with the curves.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Also write the curves.")] = None,
    json: Json = False,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Compute dose-volume histograms and their metrics."""
    from igrt.dose.metrics import DEFAULT_METRICS, Metric
    from igrt.io.files import check_inputs_preserved, check_output
    from igrt.pipelines.dvh import DvhOptions, compute_file_histograms
    from igrt.report.tables import format_dvh_rows

    metrics = [Metric.parse_name(name) for name in metric or ()]
    for path in filter(None, (report, csv)):
        check_inputs_preserved(path, dose, contours, image, transform)
        check_output(path, overwrite)
    options = DvhOptions(
        dose_path=dose,
        contours_path=contours,
        image_path=image,
        transform_path=transform,
        structures=structure or (),
        label_names=parse_label_names(label),
        force=force,
    )
    result = compute_file_histograms(options)
    rows = format_dvh_rows(result.histograms, metrics or DEFAULT_METRICS)
    if report:
        from igrt.core.provenance import identify_files
        from igrt.report.dvh import write_dvh_report

        files = identify_files({"Dose": dose, "Contours": contours, "Transform": transform})
        write_dvh_report(result.histograms, rows, result.notes, files, report, overwrite)
    if csv:
        from igrt.io.tables import write_csv

        points = [
            {"structure": dvh.structure, "dose_gy": dose_gy, "volume_percent": percent}
            for dvh in result.histograms
            if dvh.volumes_cc[0]
            for dose_gy, percent in zip(*dvh.sample_curve(_CURVE_POINT_COUNT), strict=True)
        ]
        write_csv(points, csv, overwrite)
    print_notes(result.notes)
    if json:
        print_json(
            [
                {"structure": dvh.structure, "volume_cc": dvh.volume_cc}
                | {each.key: dvh.compute_metric(each) for each in (*DEFAULT_METRICS, *metrics)}
                | {"outside_grid_percent": dvh.outside_percent, "note": dvh.note}
                for dvh in result.histograms
            ]
        )
    else:
        print_table(rows, transpose=not metrics)


def run_gamma_command(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help=_DOSE_HELP)],
    evaluated: Annotated[Path, typer.Argument(metavar="EVALUATED", help="The dose that is searched.")],
    dose_percent: Annotated[float, typer.Option(help="The dose tolerance, of the maximum reference dose.")] = 3,
    distance_mm: Annotated[float, typer.Option(help="The distance tolerance.")] = 2,
    cutoff_percent: Annotated[float, typer.Option(help="Lower reference doses are not evaluated.")] = 10,
    local: Annotated[bool, typer.Option("--local", help="The dose tolerance is of the local reference dose.")] = False,
    map_path: Annotated[Path | None, typer.Option("--map", metavar="OUT.nrrd", help="Also write each gamma.")] = None,
    json: Json = False,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Compare two doses with the gamma index, in 2D or 3D."""
    from igrt.dose.gamma import GammaCriteria, compute_gamma
    from igrt.errors import IgrtError
    from igrt.io.doses import read_dose, read_dose_file
    from igrt.io.files import check_inputs_preserved
    from igrt.io.volumes import check_volume_output, write_volume

    criteria = GammaCriteria(dose_percent, distance_mm, cutoff_percent, local)
    if map_path:
        if not map_path.suffix:
            raise IgrtError(f"--map must be a volume file such as gamma.nrrd, got {map_path}.")
        check_inputs_preserved(map_path, reference, evaluated)
        check_volume_output(map_path, overwrite)
    doses = [read_dose(path) if path.is_dir() else read_dose_file(path) for path in (reference, evaluated)]
    result = compute_gamma(doses[0], doses[1], criteria, map_path is not None, force)
    if map_path:
        write_volume(result.gamma_map, map_path, overwrite)
    print_notes(result.notes)
    if json:
        print_json(
            {"pass_rate_percent": result.pass_rate_percent, "point_count": result.point_count} | asdict(criteria)
        )
    else:
        print(
            f"{result.pass_rate_percent:.2f}% of {result.point_count:,} points pass at {dose_percent:g}% "
            f"({'local' if local else 'global'}) and {distance_mm:g} mm, above {cutoff_percent:g}% of the maximum."
        )


def run_complete_command(
    mvct: Mvct,
    planning_ct: PlanningCt,
    output_path: VolumeOutput,
    transform: Annotated[
        Path | None, typer.Option(help="The treated position: a REG or .tfm. Default: register.")
    ] = None,
    model: GeneratorModel = None,
    device: Device = None,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a CT for dose recalculation: the converted MVCT, completed from the planning CT and on its grid."""
    from igrt.pipelines.completion import CompletionOptions, complete_files

    options = CompletionOptions(
        mvct_path=mvct,
        planning_path=planning_ct,
        output_path=output_path,
        transform_path=transform,
        model_path=model,
        device=device,
        force=force,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        notes = complete_files(options, progress)
    print_notes(notes)
