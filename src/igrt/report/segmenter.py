"""The report of a site's segmenter."""

from pathlib import Path

import numpy as np

from igrt.models.file import Model
from igrt.report.loss_curves import plot_loss_curves
from igrt.report.page import Section, write_page
from igrt.report.tables import Row


def format_dice_rows(model: Model) -> list[Row]:
    return [
        {"Structure": name, "Held-out contours": str(len(scores["bundled"]))}
        | {
            f"{key.capitalize()}: mean Dice (lowest)": f"{np.mean(values):.3f} ({min(values):.2f})"
            for key, values in scores.items()
        }
        for name, scores in model.training["dice"].items()
    ]


def write_segmenter_report(model: Model, path: Path) -> None:
    record = model.training
    text = (
        f"The bundled segmenter was fine-tuned on this site's contours: {record['data']}. {' '.join(record['notes'])} "
        "The held-out patients also decide which weights are kept, so with few of them the gain is optimistic."
    )
    sections = [Section("Held-out patients", text, rows=format_dice_rows(model)), plot_loss_curves(record)]
    write_page(f"Segmenter {model.name}", sections, path, overwrite=True)
