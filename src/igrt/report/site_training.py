"""Training a site's generator, with its model card and its report."""

from collections.abc import Sequence
from pathlib import Path

from igrt.errors import IgrtError
from igrt.io.files import check_inputs_preserved, check_output
from igrt.models.file import Model, read_model
from igrt.pipelines.generator_training import Request, train_site_generator
from igrt.progress import Progress, ignore_progress
from igrt.report.generator import write_card, write_generator_report
from igrt.training.checkpoints import get_checkpoint_path
from igrt.training.datasets.site_scans import SliceBlock


def list_output_files(output_path: Path) -> list[Path]:
    """Return the files that a run would create. A report beside a checkpoint belongs to the run that resumes."""
    paths = [output_path, output_path.with_suffix(".md")]
    if not get_checkpoint_path(output_path).exists():
        paths.append(output_path.with_suffix(".html"))
    return paths


def train_generator(
    request: Request, out: str | Path, overwrite: bool = False, progress: Progress = ignore_progress
) -> list[str]:
    """Train a generator. Repeat the call to resume an interrupted run.

    Args:
        request: The data and the training options.
        out: The ``.safetensors`` file. The model card (``.md``) and the report (``.html``) are written beside it.
        overwrite: Replace those files if they exist.
        progress: Called with the completed fraction and the current step.

    Returns:
        Notes for the user.

    Raises:
        IgrtError: An output exists, or the scans or density tables are invalid.
    """
    model_path = Path(out)
    if model_path.suffix != ".safetensors":
        raise IgrtError(f"The file name of a model must end in .safetensors, got {model_path}.")
    for path in list_output_files(model_path):
        check_inputs_preserved(path, *request.input_files)
        check_output(path, overwrite)
    card_path, report_path = model_path.with_suffix(".md"), model_path.with_suffix(".html")

    def write_report(model: Model, held_out: Sequence[SliceBlock]) -> None:
        write_generator_report(model, held_out, report_path, request.device)

    train_site_generator(request, model_path, overwrite, write_report, progress)
    model = read_model(model_path)
    write_card(model, card_path)
    get_checkpoint_path(model_path).unlink(missing_ok=True)
    written = f"{card_path.name} and {report_path.name}" if request.mvct else card_path.name
    return [*model.training["notes"], f"See {written}."]
