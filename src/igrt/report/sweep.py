"""The report of a sweep: box plots, tests and tables of the effect of the training set size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from igrt.core.options import GeneratorPreset
from igrt.io.tables import write_csv
from igrt.pipelines.sweep import KVCT, MEASURES, RAW, Record, Sweep
from igrt.report.box_plots import draw_boxes
from igrt.report.page import Section, write_page
from igrt.report.slice_figures import encode_png
from igrt.report.statistics import describe_patient_test, describe_rank_tests, format_patient_rows, format_rank_rows
from igrt.study.statistics import ScoreTable, analyse
from igrt.training.recipes.paper_generator import PRESETS

_LABELS = dict(zip(MEASURES, ("DIG, HU²/pixel²", "NSelfSSIM", "Fat, HU", "Muscle, HU"), strict=True))
_COLOURS = {"paper": "#9cc3ea", "cyclegan": "#f2c48d", RAW: "#dddddd", KVCT: "#dddddd"}

Groups = Mapping[str, list[Record]]


def write_sweep_report(sweep: Sweep, output_directory: Path) -> list[str]:
    """Write the report and its CSV tables into ``output_directory``. Return the findings."""

    def select_records(recipe: str, size: int | None = None) -> list[Record]:
        return [record for record in sweep.records if (record["recipe"], record.get("slices")) == (recipe, size)]

    plan = sweep.plan
    sizes = plan.sizes
    write_csv(
        [{"recipe": "", "slices": None, "seed": None} | each for each in sweep.records],
        output_directory / "scores.csv",
        True,
    )
    series = {f"{recipe} {size}": select_records(recipe, size) for recipe in PRESETS for size in sizes}
    all_groups = {RAW: select_records(RAW)} | series | {KVCT: select_records(KVCT)}
    paper_recipe = PRESETS[GeneratorPreset.PAPER]
    crop = plan.crop or paper_recipe.crop
    steps = f"{plan.steps} steps" if plan.steps else "the paper's epochs"
    settings = f"{plan.seeds} seeds, width {plan.width or paper_recipe.width}, crop {crop[0]} x {crop[1]}, {steps}."
    sections = [
        Section(
            "By the number of training slices",
            f"{settings} Each point is a held-out patient and a seed. Lower DIG means less change at edges, and lower "
            "NSelfSSIM means less noise. A model that changes nothing also has a low DIG, so consider both measures.",
            _plot_measures(all_groups),
        )
    ]
    findings = []
    for size in sizes:
        paper, plain = (np.array([record["dig"] for record in select_records(recipe, size)]) for recipe in PRESETS)
        findings.append(
            f"With {size} slices, the median DIG is {np.median(paper):.0f} for the paper's recipe and "
            f"{np.median(plain):.0f} for CycleGAN; it is lower in {(paper < plain).sum()} of {len(paper)} pairs."
        )
    if len(sizes) > 1:
        for recipe in PRESETS:
            groups = {f"data-{size}": select_records(recipe, size) for size in reversed(sizes)}
            title = f"DIG of {recipe}, against the largest set"
            section, higher_groups = _test_groups(
                title, groups, output_directory / f"dig_{recipe}.csv", is_ordered=True
            )
            sections.append(section)
            if higher_groups is not None:
                verdict = (
                    f"higher up to {higher_groups[0]}" if higher_groups else "not significantly higher with less data"
                )
                findings.append(
                    f"By House's test, which treats blocks as independent, the DIG of {recipe} is {verdict}."
                )
    if plan.ablation:
        names = sorted(
            {record["recipe"] for record in sweep.records if record.get("slices") == sweep.ablation_size} - {*PRESETS}
        )
        groups = {name: select_records(name, sweep.ablation_size) for name in ("cyclegan", *names, "paper")}
        sections.append(
            Section(
                "Loss ablation",
                f"CycleGAN with one added loss term, trained on {sweep.ablation_size} slices.",
                _plot_measures(groups),
            )
        )
        sections.append(
            _test_groups("DIG against CycleGAN's", groups, output_directory / "dig_ablation.csv", is_ordered=False)[0]
        )
    sections.insert(0, Section("Findings", "", rows=[{"Finding": finding} for finding in findings]))
    write_page("Training set size", sections, output_directory / "report.html", overwrite=True)
    return [*findings, f"See {output_directory / 'report.html'}."]


def _plot_measures(groups: Groups) -> str:
    figure = Figure((11, 7.5), layout="constrained")
    for axes, (key, label) in zip(figure.subplots(2, 2).flat, _LABELS.items(), strict=True):
        values = {name: [record[key] for record in records] for name, records in groups.items()}
        draw_boxes(axes, values, label, [_COLOURS.get(name.split()[0], "#f7e3c6") for name in groups])
    return encode_png(figure)


def _test_groups(title: str, groups: Groups, path: Path, is_ordered: bool) -> tuple[Section, list[str] | None]:
    """Test DIG against the first group, and write the table to ``path``.

    Return the section, and the groups whose DIG is significantly higher, or None if there are too few blocks to test.
    """
    names = list(groups)
    blocks = [{key: record[key] for key in ("patient", "seed")} for record in groups[names[0]]]
    scores = np.transpose([[record["dig"] for record in records] for records in groups.values()])
    write_csv(
        [block | dict(zip(names, row, strict=True)) for block, row in zip(blocks, scores.tolist(), strict=True)],
        path,
        True,
    )
    if len(blocks) < 2:
        return Section(title, "One patient and one seed are too few to test."), None
    patients = [str(block["patient"]) for block in blocks]
    result = analyse(ScoreTable(names, scores, list(map(str, blocks)), patients), names[0])
    text = f"{describe_patient_test(result)} {describe_rank_tests(result)} Each seed's model is used for all patients."
    rows = [
        patient_row | rank_row
        for patient_row, rank_row in zip(format_patient_rows(result), format_rank_rows(result, is_ordered), strict=True)
    ]
    higher_groups = [name for name, level in result["house"].items() if level["significant"]]
    return Section(title, text, rows=rows), higher_groups
