"""``igrt train``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Air,
    Device,
    Json,
    ModelName,
    ModelOutput,
    Overwrite,
    Seed,
    VggWeights,
    print_notes,
    print_scores,
    print_table,
    show_progress,
)
from igrt.cli.site_training import run_generator_command
from igrt.core.options import HoldoutSplit, InterpolatorLoss, ModelTask

app = typer.Typer(help="Train models.", no_args_is_help=True)
app.command("generator")(run_generator_command)


@app.command("bundled")
def run_bundled_command(
    kvct_directory: Annotated[
        Path, typer.Argument(metavar="KVCT_DIRECTORY", help="kVCT volume files or DICOM directories.")
    ],
    output_path: ModelOutput,
    kind: Annotated[ModelTask, typer.Option(help="The kind of model.")] = ModelTask.GENERATOR,
    steps: Annotated[int, typer.Option(min=1, help="The number of training steps.")] = 100_000,
    batch: Annotated[int, typer.Option(min=1, max=384, help="Patches in each step.")] = 96,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="A time limit.")] = None,
    start_from: Annotated[Path | None, typer.Option(help="A generator or segmenter to train further.")] = None,
    seed: Seed = 0,
    name: ModelName = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model with the recipe of a bundled one, on scans simulated from kVCT."""
    from igrt.pipelines.bundled_training import BundledTrainingOptions, train_bundled_model

    options = BundledTrainingOptions(
        kvct_directory=kvct_directory,
        output_path=output_path,
        task=kind,
        step_count=steps,
        batch_size=batch,
        minutes=minutes,
        initial_model_path=start_from,
        seed=seed,
        name=name,
        device=device,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        train_bundled_model(options, progress)


@app.command("segmenter")
def run_segmenter_command(
    directory: Annotated[Path, typer.Argument(metavar="DIRECTORY", help="DICOM exports with CT and RTSTRUCT.")],
    output_path: ModelOutput,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="The training time. Default: 20.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="A step limit, for a reproducible result.")] = None,
    seed: Seed = 0,
    name: ModelName = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Fine-tune the bundled segmenter on your own contours. Repeat the command to resume."""
    from igrt.pipelines.segmenter_training import SegmenterTrainingOptions, train_site_segmenter
    from igrt.report.segmenter import format_dice_rows, write_segmenter_report

    options = SegmenterTrainingOptions(
        directory=directory,
        output_path=output_path,
        minutes=minutes,
        step_count=steps,
        seed=seed,
        name=name,
        device=device,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        model = train_site_segmenter(options, progress)
    write_segmenter_report(model, options.report_path)
    print_table(format_dice_rows(model))
    print_notes([*model.training["notes"], f"See {options.report_path}."])


@app.command("interpolator")
def run_interpolator_command(
    projections: Annotated[
        list[Path], typer.Argument(metavar="PROJECTIONS...", help="Stack files, or directories of images.")
    ],
    output_path: ModelOutput,
    loss: Annotated[InterpolatorLoss, typer.Option(help="L1, or a perceptual loss.")] = InterpolatorLoss.L1,
    vgg_weights: VggWeights = None,
    holdout: Annotated[
        HoldoutSplit, typer.Option(help="Percentages for training, validation and test.")
    ] = HoldoutSplit.WITH_VALIDATION,
    epochs: Annotated[int, typer.Option(min=1, help="The number of epochs.")] = 100,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="A time limit.")] = None,
    batch: Annotated[int, typer.Option(min=1, max=256, help="Patches in each step.")] = 16,
    crop: Annotated[int, typer.Option(min=32, max=1024, help="The side of a training patch, in pixels.")] = 128,
    width: Annotated[int, typer.Option(min=1, max=32, help="Channels in the first layer. The paper uses 32.")] = 32,
    air: Air = None,
    seed: Seed = 0,
    name: ModelName = None,
    device: Device = None,
    json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Train the SepConv network of Dweek et al. on your own projections. Repeat the command to resume."""
    from igrt.pipelines.interpolator_training import InterpolatorTrainingOptions, train_site_interpolator
    from igrt.report.interpolation import write_interpolation_report
    from igrt.training.recipes.paper_interpolator import SepConvRecipe

    recipe = SepConvRecipe(
        loss=loss,
        validated=holdout == HoldoutSplit.WITH_VALIDATION,
        epochs=epochs,
        batch=batch,
        crop=crop,
        width=width,
        seed=seed,
    )
    options = InterpolatorTrainingOptions(
        projection_paths=projections,
        output_path=output_path,
        recipe=recipe,
        minutes=minutes,
        vgg_weights_path=vgg_weights,
        air_intensity=air,
        name=name,
        device=device,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        model, evaluation = train_site_interpolator(options, progress)
    write_interpolation_report(evaluation, options.report_path, overwrite, model.training)
    print_scores(evaluation.scores, json)
    print_notes([f"The loss curves and difference images are in {options.report_path}."])
