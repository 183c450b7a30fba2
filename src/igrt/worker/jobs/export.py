"""Jobs that write the results of the MVCT workflow. Each returns notes for the user."""

from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from igrt.core.structures import StructureSet
from igrt.pipelines.export import export_completed_ct, export_contours, export_image, export_registration
from igrt.pipelines.loading import LoadedScan
from igrt.worker.jobs import Channel, Job


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportImage(Job[list[str]]):
    scan: LoadedScan
    path: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> list[str]:
        channel.progress(0, "Writing the image")
        export_image(self.scan, self.path)
        return []


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportCompletedCt(Job[list[str]]):
    converted: LoadedScan
    planning: LoadedScan
    transform: sitk.Transform
    path: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> list[str]:
        channel.progress(0, "Completing the CT")
        export_completed_ct(self.converted, self.planning, self.transform, self.path)
        return []


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportContours(Job[list[str]]):
    contours: StructureSet
    scan: LoadedScan
    path: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> list[str]:
        return export_contours(self.contours, self.scan, self.path)


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportRegistration(Job[list[str]]):
    transform: sitk.Transform
    fixed: LoadedScan
    moving: LoadedScan
    method: str
    path: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> list[str]:
        export_registration(self.transform, self.fixed, self.moving, self.method, self.path)
        return []
