"""Jobs that read the inputs of the MVCT workflow."""

from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from igrt.core.dose import Dose, check_planned_dose
from igrt.core.header import Header, get_header
from igrt.core.structures import StructureSet
from igrt.io.archives import extract_archive
from igrt.io.doses import read_dose
from igrt.io.transforms import read_transform
from igrt.io.volumes import Role
from igrt.pipelines.loading import LoadedPatient, LoadedScan, load_contours, load_patient, load_scan
from igrt.worker.jobs import TORCH, Channel, Job, check_torch


@dataclass(frozen=True, kw_only=True, eq=False)
class ExtractArchive(Job[Path]):
    path: Path
    output_directory: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> Path:
        extract_archive(self.path, self.output_directory, channel.progress)
        return self.output_directory


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadScan(Job[LoadedScan]):
    path: Path
    role: Role

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> LoadedScan:
        channel.progress(0, f"Reading the {self.role}")
        return load_scan([self.path, *self.chosen_paths][-1], self.role, self.force)


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadContours(Job[StructureSet]):
    path: Path
    grid: sitk.Image
    role: Role

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> StructureSet:
        channel.progress(0, "Reading the contours")
        return load_contours([self.path, *self.chosen_paths][-1], self.grid, self.role, self.force)


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadDose(Job[Dose]):
    path: Path
    planning_grid: sitk.Image

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> Dose:
        channel.progress(0, "Reading the dose")
        dose = read_dose(self.path, get_header(self.planning_grid), self.chosen_paths)
        check_planned_dose(dose, self.planning_grid, self.force)
        return dose


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadRegistration(Job[sitk.Transform]):
    path: Path
    fixed: Header
    moving: Header

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> sitk.Transform:
        return read_transform(self.path, self.fixed, self.moving, self.force)


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadPatient(Job[LoadedPatient]):
    directory: Path

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> LoadedPatient:
        return load_patient(self.directory, self.chosen_paths, self.force, channel.progress)


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulateDemoPatient(Job[LoadedPatient]):
    def list_requirements(self) -> tuple[str, ...]:
        return (TORCH,)

    def run(self, channel: Channel) -> LoadedPatient:
        check_torch()
        from igrt.simulation.head_plan import create_head_plan
        from igrt.simulation.treatment import simulate_demo_patient

        day = simulate_demo_patient(progress=channel.progress)
        contours, dose = create_head_plan(day.planning, day.planning_contours)
        return LoadedPatient(LoadedScan(day.mvct), LoadedScan(day.planning), contours, dose=dose)
