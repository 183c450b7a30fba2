"""``igrt study`` and ``igrt stats``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Force,
    Json,
    Labels,
    Overwrite,
    SegmenterModel,
    parse_label_names,
    print_json,
    print_notes,
    print_table,
    show_progress,
)
from igrt.core.options import ReadingOrder, StudyReference

app = typer.Typer(help="Blinded multi-observer contouring studies.", no_args_is_help=True)

StudyDirectory = Annotated[Path, typer.Argument(metavar="STUDY", help="The study directory.")]
KeyFile = Annotated[
    Path | None,
    typer.Option("--key", metavar="FILE", help="The study's unblinding key. Default: in ~/.igrt/study-keys."),
]


@app.command("create")
def run_create_command(
    cases_path: Annotated[
        Path, typer.Argument(metavar="CASES", help="A CSV table, or a directory with one DICOM directory per patient.")
    ],
    output_directory: StudyDirectory,
    observer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The name of an observer. Can be repeated.")
    ] = None,
    model_reader: Annotated[
        bool, typer.Option("--model-reader", help="Also contour every image with the bundled segmenter.")
    ] = False,
    structure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A structure to contour. Can be repeated. Default: both parotids."),
    ] = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            help="An image to contour on: mvct, bundled, planning or [NAME=]MODEL_FILE. Can be repeated. "
            "Default: mvct, bundled and planning."
        ),
    ] = None,
    order: Annotated[
        ReadingOrder,
        typer.Option(help="The reading order. fixed presents one condition after another, as in Ozaki et al."),
    ] = ReadingOrder.BALANCED,
    wash_out: Annotated[
        float, typer.Option(metavar="DAYS", help="The minimum time between two readings of one patient.")
    ] = 0,
    propagated: Annotated[
        bool, typer.Option("--propagated", help="Start each reading from the propagated planning contours.")
    ] = False,
    lock_window: Annotated[bool, typer.Option(help="Keep every reading at the soft-tissue window and level.")] = True,
    seed: Annotated[
        int | None,
        typer.Option(min=0, help="The seed of the reading orders. Anyone who knows it is unblinded. Default: random."),
    ] = None,
    key: KeyFile = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Convert and register the cases, and assign each observer a reading order."""
    from igrt.core.organs import DEFAULT_STRUCTURES
    from igrt.study.cases import read_cases
    from igrt.study.creation import CONDITIONS, Rules, create_study, describe_study

    rules = Rules(
        observers=observer or (),
        model_reader=model_reader,
        structures=structure or DEFAULT_STRUCTURES,
        order=order,
        wash_out_days=wash_out,
        propagated=propagated,
        lock_window=lock_window,
        seed=seed,
    )
    notes: list[str] = []
    sources = read_cases(cases_path, notes)
    print_notes(notes)
    with show_progress() as progress:
        study = create_study(sources, output_directory, rules, condition or CONDITIONS, device, force, progress, key)
    print_notes(describe_study(study))


@app.command("segment")
def run_segment_command(study_directory: StudyDirectory, model: SegmenterModel = None, device: Device = None) -> None:
    """Add the segmenter to a study as a model reader, which is reported apart from the observers."""
    from igrt.study.folder import Study
    from igrt.study.model_reader import add_model_readings

    with show_progress() as progress:
        image_count = add_model_readings(Study.open(study_directory), model, device, progress)
    print_notes([f"The model reader has contoured {image_count} more images."])


@app.command("status")
def run_status_command(study_directory: StudyDirectory, json: Json = False) -> None:
    """Show the progress of each observer."""
    from igrt.study.folder import Study
    from igrt.study.readings import get_status_rows

    rows = get_status_rows(Study.open(study_directory))
    if json:
        print_json(rows)
    else:
        print_table([{name.capitalize(): str(value) for name, value in row.items()} for row in rows])


@app.command("export")
def run_export_command(
    study_directory: StudyDirectory,
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A new directory for the series.")],
    observer: Annotated[str, typer.Option(metavar="NAME", help="The observer whose remaining readings are written.")],
) -> None:
    """Write blinded DICOM series, for contouring in a planning system."""
    from igrt.study.exchange import export_readings
    from igrt.study.folder import Study

    with show_progress() as progress:
        notes = export_readings(Study.open(study_directory), observer, output_directory, progress)
    print_notes(notes)


@app.command("import")
def run_import_command(
    study_directory: StudyDirectory,
    source_path: Annotated[
        Path,
        typer.Argument(
            metavar="READINGS",
            help="A directory of RTSTRUCTs drawn on exported series, or a table of observer, case, condition and file.",
        ),
    ],
    label: Labels = None,
    key: KeyFile = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also import structures that are empty or on the wrong side.")
    ] = False,
) -> None:
    """Import contours that were drawn in another program."""
    from igrt.study.exchange import import_structure_sets
    from igrt.study.folder import Study
    from igrt.study.importing import import_readings

    study = Study.open(study_directory, key)
    with show_progress() as progress:
        if source_path.is_dir():
            notes = import_structure_sets(study, source_path, progress, force)
        else:
            notes = import_readings(study, source_path, parse_label_names(label), progress, force)
    print_notes(notes)


@app.command("report")
def run_report_command(
    study_directory: StudyDirectory,
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="The output directory, outside the study.")
    ] = Path("igrt-report"),
    reference: Annotated[
        StudyReference, typer.Option(help="How the reference contour is computed.")
    ] = StudyReference.MEAN,
    control: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="The control condition. Default: the raw MVCT.")
    ] = None,
    key: KeyFile = None,
    json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Score every reading, test the conditions, and write the report with its tables and figures."""
    from igrt.report.study import PAGE, report_study
    from igrt.study.folder import Study

    with show_progress() as progress:
        result = report_study(
            Study.open(study_directory, key), output_directory, reference, control, overwrite, progress
        )
    if json:
        print_json(result["statistics"])
    else:
        print_table(result["rows"])
    print_notes([*result["notes"], f"See {output_directory / PAGE}."])


def run_stats_command(
    scores_path: Annotated[
        Path, typer.Argument(metavar="SCORES.csv", help="A table with one column per condition and one row per block.")
    ],
    control: Annotated[str, typer.Option(metavar="COLUMN", help="The column of the control condition.")],
    patient: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of patient IDs. Default: the column named patient or case."),
    ] = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="A column to compare with the control. Can be repeated. Default: every column of scores.",
        ),
    ] = None,
    falling: Annotated[
        bool, typer.Option("--falling", help="Test for a decrease, not an increase, in the Shirley and House tests.")
    ] = False,
    json: Json = False,
) -> None:
    """Compare conditions with a control by patient, and with the paper's rank tests."""
    from igrt.report.statistics import (
        describe_missing_scores,
        describe_patient_test,
        describe_rank_tests,
        format_patient_rows,
        format_rank_rows,
    )
    from igrt.study.score_files import read_scores
    from igrt.study.statistics import analyse

    table, control_heading, notes = read_scores(scores_path, control, patient, condition or ())
    result = analyse(table, control_heading, falling)
    if json:
        print_json(result)
    else:
        print(describe_patient_test(result))
        print_table(format_patient_rows(result))
        print(describe_rank_tests(result))
        print_table(format_rank_rows(result))
    print_notes([*notes, *describe_missing_scores(result)])
