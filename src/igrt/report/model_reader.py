"""The model reader's part of a study's report."""

from pathlib import Path

import numpy as np

from igrt.io.tables import write_csv
from igrt.report.page import Section
from igrt.report.statistics import describe_patient_test, format_patient_rows
from igrt.report.study_figures import format_quartiles
from igrt.report.tables import Row
from igrt.study.model_reader import ModelScores
from igrt.study.statistics import analyse

MODEL_TABLE_FILE = "model_reader.csv"


def create_model_section(scores: ModelScores, control: str) -> Section:
    table = scores.dice
    text = (
        f"These contours are model-labelled, by {' and '.join(scores.model_names)}. They are not an observer's, "
        "and are in no other statistic. The reference is the model's own contour of the registered planning CT, "
        "so Dice measures its consistency between images, and not its accuracy."
    )
    test_rows: dict[str, Row] = {}
    if len(table.conditions) > 1 and (~np.isnan(table.scores)).all(1).sum() > 1:
        tests = analyse(table, control)
        test_rows = {row.pop(next(iter(row))): row for row in format_patient_rows(tests)}
        text += f" {describe_patient_test(tests)}"
    if missing_count := int(np.isnan(table.scores).all(1).sum()):
        text += f" {missing_count} structures were not found in the planning CT, and have no score."
    blank = dict.fromkeys(next(iter(test_rows.values()), {}), "")
    rows = []
    for name, column in zip(table.conditions, table.scores.T, strict=True):
        values = column[~np.isnan(column)].tolist()
        row = {
            "Condition": name + (" (control)" if test_rows and name == control else ""),
            "Model-labelled contours": str(len(values)),
            "Median Dice (quartiles)": format_quartiles(values, ".3f"),
        }
        rows.append(row | test_rows.get(name, blank))
    return Section("Model reader", text, rows=rows)


def write_model_table(scores: ModelScores, directory: Path) -> None:
    table = scores.dice
    rows = [
        {"patient": patient, "case": case, "structure": structure, "labelled_by": " and ".join(scores.model_names)}
        | {name: None if np.isnan(dice) else dice for name, dice in zip(table.conditions, row, strict=True)}
        for patient, (case, structure), row in zip(
            table.patients or (), scores.blocks, table.scores.tolist(), strict=True
        )
    ]
    if rows:
        write_csv(rows, directory / MODEL_TABLE_FILE)
