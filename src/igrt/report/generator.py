"""The model card and the training report of a generator."""

from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from igrt.conversion.learned import LearnedConverter
from igrt.conversion.streaming import convert
from igrt.io.files import write_text
from igrt.models.file import Model, read_model
from igrt.models.hallucination_checks import CheckResult, read_checks
from igrt.report.loss_curves import plot_loss_curves
from igrt.report.page import Section, write_page
from igrt.report.slice_figures import SlicePanel, plot_slice_panels
from igrt.report.tables import Row
from igrt.training.datasets.site_scans import SliceBlock, group_by_patient

_SAMPLE_COUNT = 2
_RECIPE_DESCRIPTIONS = {
    "adapt": "The bundled generator, adapted to one site. The bundled model's card gives its limits and data credits.",
    "paper": "The CycleGAN of Ozaki et al. Adversarial training can add structures that are absent from the MVCT.",
    "cyclegan": "A plain CycleGAN, for comparison. It can add structures that are absent from the MVCT.",
}


def write_generator_report(model: Model, held_out: Sequence[SliceBlock], path: Path, device: str | None = None) -> None:
    record = model.training
    sections = [Section("Model", _RECIPE_DESCRIPTIONS[record["recipe"]], rows=_format_summary_rows(model))]
    if "checks" in record:
        sections.append(
            Section("Hallucination checks", "Measured on simulated phantoms.", rows=_format_check_rows(model))
        )
    converters = {
        "Bundled generator": LearnedConverter(read_model(), device),
        "This model": LearnedConverter(model, device),
    }
    for blocks in group_by_patient(held_out)[:_SAMPLE_COUNT]:
        sample = blocks[len(blocks) // 2].get_central_slices(5)
        images = {
            name: sitk.GetArrayFromImage(convert(sample.to_image(), converter, force=True))
            for name, converter in converters.items()
        }
        panels = [SlicePanel(name, hu[len(hu) // 2]) for name, hu in ({"MVCT": sample.hu} | images).items()]
        sections.append(
            Section("A held-out slice", "The window is -300 to 300 HU.", plot_slice_panels(panels, sample.spacing[1:]))
        )
    if "steps" in record:
        sections.append(plot_loss_curves(record))
    write_page(f"Generator {model.name}", sections, path, overwrite=True)


def write_card(model: Model, path: Path) -> None:
    def format_table(rows: Sequence[Row]) -> list[str]:
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
        return [*(f"| {' | '.join(cells)} |" for cells in lines), ""]

    title = "".join(
        f"\\{character}" if character in "\\`*[]<>" else character for character in " ".join(model.name.split())
    )
    lines = [
        f"# {title}",
        "",
        _RECIPE_DESCRIPTIONS[model.training["recipe"]],
        "The model is for research, and is not validated for dose.",
        "",
    ]
    lines += format_table([{"Fact": "SHA-256", "Value": model.sha256}, *_format_summary_rows(model)])
    if "checks" in model.training:
        lines += format_table(_format_check_rows(model))
    write_text("\n".join(lines), path, True)


def _format_summary_rows(model: Model) -> list[Row]:
    record = model.training
    facts = [("Network", f"{model.architecture}, {sum(each.size for each in model.weights.values()):,} parameters")]
    if "mvct" in record:
        for kind in ("MVCT", "kVCT"):
            patient_count, slice_count = record[kind.lower()]["training"]
            held_out_patients, held_out_slices = record[kind.lower()]["validation"]
            training = f"{slice_count} slices of {patient_count} patients"
            facts.append((kind, f"{training}; held out: {held_out_slices} slices of {held_out_patients} patients"))
    if "steps" in record:
        minutes = record["seconds"] / 60
        facts.append(
            ("Training", f"{record['steps']} steps, {minutes:.1f} min on the {record['device']}, seed {record['seed']}")
        )
    if "crop" in record:
        facts.append(("Scale", "Width {}, crop {} x {}".format(record["width"], *record["crop"])))
    facts += [("Note", note) for note in record.get("notes", ())]
    return [{"Fact": fact, "Value": value} for fact, value in facts]


def _format_check_rows(model: Model) -> list[Row]:
    return [
        {
            "Check": check.what,
            "Measured": f"{check.value:.2f}",
            "Limit": f"{'at least' if check.is_least else 'at most'} {check.limit:g}",
            "Result": _describe_result(check),
        }
        for check in read_checks(model)
    ]


def _describe_result(check: CheckResult) -> str:
    if check.has_passed:
        return "passed"
    return f"MISSED, as with the bundled generator ({check.baseline:.2f})" if check.is_acceptable else "FAILED"
