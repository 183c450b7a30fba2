"""Step 5: the Dice table, and the image quality table."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from igrt.contours.comparison import Score, compare
from igrt.conversion.quality import Figures, select_measured_slices
from igrt.core.organs import get_match_key
from igrt.errors import IgrtError
from igrt.io.tables import write_csv
from igrt.report.tables import Row, format_quality_rows, format_score_rows
from igrt.scene.case import CONVERTED, MVCT, PLANNING, QUALITY, TABLE, TRANSFORM
from igrt.scene.steps.base import Step
from igrt.scene.steps.contouring import get_daily_contours, get_planning_contours, list_edited_references
from igrt.scene.steps.registration import get_validated_registration
from igrt.scene.tables import fill_table
from igrt.scene.volumes import pull_image
from igrt.worker.jobs.fraction import MeasureQuality


class EvaluationStep(Step):
    rows: Sequence[Row] = ()
    note = ""
    """Why the table is empty, or what it leaves out."""

    def compute_scores(self) -> list[Score]:
        transform = get_validated_registration(self.case)
        comparison = compare(get_planning_contours(self.case), get_daily_contours(self.case), transform, force=True)
        self.note = "\n".join(comparison.notes)
        edited_keys = list_edited_references(self.case)
        return [
            replace(score, note="; ".join(filter(None, [score.note, "the reference was edited"])))
            if get_match_key(score.structure) in edited_keys
            else score
            for score in comparison.scores
        ]

    def update_table(self) -> None:
        """Recompute the table. If Dice is undefined, empty it, so that no stale value is shown."""
        try:
            self.rows = format_score_rows(self.compute_scores())
        except IgrtError as reason:
            self.rows, self.note = [], str(reason)
        if self.rows or self.case.get_node(TABLE) is not None:
            fill_table(self.case.ensure_table(TABLE, "Dice"), self.rows)

    def describe_dice(self) -> str:
        scores = [f"{row['Structure']} {row['Dice']}" for row in self.rows]
        return f"Dice: {', '.join(scores)}" if scores else ""

    def export_csv(self, path: Path) -> None:
        write_csv([asdict(score) for score in self.compute_scores()], path, overwrite=True)
        self.jobs.set_status_message(f"Saved {path.name}.")

    def measure_quality(self, report: Path | None = None) -> None:
        """Measure image quality, also against the planning CT if it is registered. A report includes Dice."""
        self.update_table()
        mvct, converted = (
            select_measured_slices(pull_image(self.case.require_node(role))) for role in (MVCT, CONVERTED)
        )
        job = MeasureQuality(mvct=mvct, converted=converted, report_path=report, dice_rows=self.rows, force=True)
        if self.case.get_node(TRANSFORM) is not None:
            transform = get_validated_registration(self.case)
            job = replace(job, transform=transform, reference=pull_image(self.case.require_node(PLANNING)))

        def show_figures(figures: dict[str, Figures]) -> None:
            fill_table(self.case.ensure_table(QUALITY, "Image quality"), format_quality_rows(figures))
            self.jobs.set_status_message(f"Saved {report.name}." if report else "")

        self.jobs.start_job(job, show_figures)
