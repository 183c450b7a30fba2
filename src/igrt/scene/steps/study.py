"""Creating a study, showing its progress, and reporting it."""

from collections.abc import Sequence
from pathlib import Path

from igrt.core.options import StudyReference
from igrt.errors import IgrtError
from igrt.scene.steps.base import Step
from igrt.scene.tables import add_table, fill_table
from igrt.study.creation import Rules
from igrt.study.folder import Study
from igrt.study.readings import Readings, get_status_rows
from igrt.worker.jobs.study import CreateStudy, ImportReadings, ReportStudy, StudyReport

STUDY_TABLE = "StudyTable"


class StudyStep(Step):
    study: Study | None = None
    plot: Path | None = None
    """The last report's box plot, as a picture."""

    def open_study(self, directory: Path) -> None:
        self.study, self.plot = Study.open(directory), None
        self.case.remove_nodes(STUDY_TABLE)
        self.show_status()

    def open_key(self, key_path: Path) -> None:
        """Use a key that is neither in the study nor in this user's private directory."""
        study = Study.open(self._require_study().directory, key_path)
        study.read_key()
        self.study = study
        self.jobs.set_status_message("The key belongs to this study.")

    def show_status(self) -> None:
        rows = get_status_rows(self._require_study())
        self.jobs.set_status_message(
            *("{observer}: {submitted} of {of} submitted; next: {next}.".format(**row) for row in rows)
        )

    def get_readings(self, observer: str) -> Readings:
        return Readings(self._require_study(), observer)

    def create_study(self, cases_path: Path, output_directory: Path, rules: Rules, conditions: Sequence[str]) -> None:
        def open_created(notes: list[str]) -> None:
            self.open_study(output_directory)
            self.jobs.set_status_message(*notes)

        job = CreateStudy(cases_path=cases_path, output_directory=output_directory, rules=rules, conditions=conditions)
        self.jobs.start_job(job, open_created)

    def import_readings(self, table_path: Path) -> None:
        study = self._require_study()
        job = ImportReadings(study_directory=study.directory, key_path=study.key_path, table_path=table_path)
        self.jobs.start_job(job, lambda notes: self.jobs.set_status_message(*notes))

    def write_report(self, output_directory: Path, reference: str = StudyReference.MEAN) -> None:
        def show_report(report: StudyReport) -> None:
            self.case.remove_nodes(STUDY_TABLE)
            self.case.set_node(STUDY_TABLE, table := add_table(self.case.scene, "Study results"))
            fill_table(table, report.rows)
            self.plot = report.plot_path
            self.jobs.set_status_message(*report.notes, f"The report is in {output_directory}.")

        study = self._require_study()
        job = ReportStudy(
            study_directory=study.directory,
            key_path=study.key_path,
            output_directory=output_directory,
            reference=reference,
        )
        self.jobs.start_job(job, show_report)

    def _require_study(self) -> Study:
        if self.study is None:
            raise IgrtError("Open or create a study first.")
        return self.study
