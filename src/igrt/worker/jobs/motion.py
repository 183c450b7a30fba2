"""The jobs that measure a target's motion and export it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import SimpleITK as sitk

from igrt.core.structures import Structure
from igrt.errors import SafetyCheckError
from igrt.io.files import check_output_directory, stage_directory
from igrt.worker.jobs import REPORT_PACKAGES, Channel, Job

if TYPE_CHECKING:
    from igrt.pipelines.motion import MotionResult


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasureMotion(Job["MotionResult"]):
    phases: list[sitk.Image]
    target: Structure | list[float]
    directory: Path | None = None
    """Also write the results here, and as DICOM if the patient position is known."""

    def list_requirements(self) -> tuple[str, ...]:
        return REPORT_PACKAGES if self.directory else ()

    def run(self, channel: Channel) -> "MotionResult":
        from igrt.pipelines.motion import analyse_phases

        if self.directory is None:
            return analyse_phases(self.phases, self.target, channel.progress)
        from igrt.report.motion import OUTPUT_FILES, write_motion

        check_output_directory(self.directory, True, *OUTPUT_FILES)
        if self.directory.is_dir() and any(self.directory.iterdir()) and not self.force:
            raise SafetyCheckError(f"This would replace the results in {self.directory.name}.")
        result = analyse_phases(self.phases, self.target, channel.progress)
        with stage_directory(self.directory, True, *OUTPUT_FILES) as staging_directory:
            write_motion(self.phases, result, staging_directory, result.motion.is_position_known)
        return result
