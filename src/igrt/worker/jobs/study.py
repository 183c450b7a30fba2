"""Jobs for studies, and for training a site's generator."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from igrt.core.options import GeneratorPreset
from igrt.errors import SafetyCheckError
from igrt.report.tables import Row
from igrt.study.cases import read_cases
from igrt.study.creation import Rules, create_study, describe_study
from igrt.study.folder import Study
from igrt.study.importing import import_readings
from igrt.worker.jobs import (
    FILTER_PACKAGES,
    INFERENCE_PACKAGES,
    MODEL_PACKAGES,
    REPORT_PACKAGES,
    Channel,
    Job,
    check_torch,
)


@dataclass(frozen=True)
class StudyReport:
    rows: list[Row]
    notes: list[str]
    plot_path: Path | None


@dataclass(frozen=True, kw_only=True, eq=False)
class CreateStudy(Job[list[str]]):
    cases_path: Path
    output_directory: Path
    rules: Rules
    conditions: Sequence[str]

    def list_requirements(self) -> tuple[str, ...]:
        return INFERENCE_PACKAGES

    def run(self, channel: Channel) -> list[str]:
        check_torch()
        notes: list[str] = []
        cases = read_cases(self.cases_path, notes)
        study = create_study(
            cases, self.output_directory, self.rules, self.conditions, force=self.force, progress=channel.progress
        )
        return [*notes, *describe_study(study)]


@dataclass(frozen=True, kw_only=True, eq=False)
class ImportReadings(Job[list[str]]):
    study_directory: Path
    key_path: Path | None = None
    table_path: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> list[str]:
        return import_readings(
            Study.open(self.study_directory, self.key_path),
            self.table_path,
            progress=channel.progress,
            force=self.force,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportStudy(Job[StudyReport]):
    study_directory: Path
    key_path: Path | None = None
    output_directory: Path
    reference: str

    def list_requirements(self) -> tuple[str, ...]:
        return REPORT_PACKAGES

    def run(self, channel: Channel) -> StudyReport:
        from igrt.report.study import PLOT, report_study

        study = Study.open(self.study_directory, self.key_path)
        result = report_study(study, self.output_directory, self.reference, overwrite=True, progress=channel.progress)
        plot_path = self.output_directory / PLOT  # a study with only a model reader has none
        return StudyReport(result["rows"], result["notes"], plot_path if plot_path.exists() else None)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainGenerator(Job[list[str]]):
    """The user has agreed to replace ``output_path``, but not its card or report."""

    output_path: Path
    mvct: Path | None = None
    kvct: Path | None = None
    mvct_table: Path | None = None
    kvct_table: Path | None = None
    preset: str = GeneratorPreset.ADAPT
    minutes: float | None = None

    def list_requirements(self) -> tuple[str, ...]:
        packages = MODEL_PACKAGES + FILTER_PACKAGES + REPORT_PACKAGES
        return (*packages, "huggingface-hub>=1") if self.preset == GeneratorPreset.PAPER else packages

    def run(self, channel: Channel) -> list[str]:
        check_torch()
        from igrt.pipelines.generator_training import Request
        from igrt.report.site_training import list_output_files, train_generator

        existing = [
            path.name for path in list_output_files(self.output_path) if path != self.output_path and path.exists()
        ]
        if existing and not self.force:
            raise SafetyCheckError(f"This would replace {' and '.join(existing)}.")
        request = Request(
            self.mvct,
            self.kvct,
            self.preset,
            minutes=self.minutes,
            mvct_table=self.mvct_table,
            kvct_table=self.kvct_table,
        )
        return train_generator(request, self.output_path, overwrite=True, progress=channel.progress)
