"""Step 1: the MVCT, the planning CT and its contours."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from igrt.core.dose import Dose
from igrt.core.geometry import get_index_to_physical
from igrt.core.header import FRAME
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.archives import is_archive
from igrt.io.temporary_cleanup import remove_at_exit
from igrt.io.volumes import Role
from igrt.pipelines.loading import LoadedPatient, LoadedScan
from igrt.scene.case import CONVERTED, DOSE, MVCT, PLANNING, PLANNING_CONTOURS
from igrt.scene.coordinates import Node
from igrt.scene.segmentations import add_segmentation, get_segment_names, pull_structures, push_structure
from igrt.scene.steps.base import Step
from igrt.scene.steps.conversion import SHOW_DIFFERENCE
from igrt.scene.steps.registration import LOADED, apply_registration
from igrt.scene.volumes import (
    choose_node_name,
    get_dicom_file,
    get_node_header,
    get_stored_header,
    pull_grid,
    push_image,
    set_volume_display,
)
from igrt.worker.jobs.loading import ExtractArchive, LoadContours, LoadDose, LoadPatient, LoadScan, SimulateDemoPatient

if TYPE_CHECKING:
    from igrt.io.dicom.identity import Identity

_TITLES: dict[str, Role] = {MVCT: "MVCT", PLANNING: "planning CT"}
_FILE_NAME = "IGRTEnhance.FileName"


class LoadStep(Step):
    temporary_directory: Path | None = None
    """For extracted archives, which DICOM export refers to. By default, one that is removed when the process ends."""

    def select_input(self, role: str, node: Node | None) -> None:
        if node is self.case.get_node(role):
            return
        self.jobs.cancel()  # its result would belong to the earlier inputs
        self._show_input(role, node)

    def describe_patient(self) -> str:
        """Return the patient of the DICOM scans. If they name different patients, return each."""
        nodes = filter(None, map(self.case.get_node, (MVCT, PLANNING)))
        return " and ".join(dict.fromkeys(filter(None, (_read_identity(node).patient for node in nodes))))

    def describe_source(self, role: str) -> str:
        """Return the date and the file name of an input, as far as they are known."""
        if (node := self.case.get_node(role)) is None:
            return ""
        date = _read_identity(node).date if role in _TITLES else ""
        return ", ".join(filter(None, [date, node.GetAttribute(_FILE_NAME)]))

    def open_scan(self, role: str, path: Path) -> None:
        def load_scan(source: Path) -> None:
            self.jobs.start_job(LoadScan(path=source, role=_TITLES[role]), partial(self._add_scan, role, path.name))

        self._extract_if_archive(path, load_scan)

    def open_contours(self, path: Path) -> None:
        job = LoadContours(path=path, grid=pull_grid(self.case.require_node(PLANNING)), role=_TITLES[PLANNING])
        self.jobs.start_job(job, lambda contours: self.jobs.run_incrementally(self._add_contours(contours, path.name)))

    def open_dose(self, path: Path) -> None:
        def load_dose(source: Path) -> None:
            job = LoadDose(path=source, planning_grid=pull_grid(self.case.require_node(PLANNING)))
            self.jobs.start_job(job, partial(self._add_dose, path.name))

        self._extract_if_archive(path, load_dose)

    def open_patient(self, directory: Path) -> None:
        self._extract_if_archive(
            directory, lambda source: self._load_patient(LoadPatient(directory=source), directory.name)
        )

    def open_demo(self) -> None:
        self._load_patient(SimulateDemoPatient(), "simulated demo patient")

    def has_planning_contours(self) -> bool:
        node = self.case.get_node(PLANNING_CONTOURS)
        return node is not None and any(structure.voxels.size for structure in pull_structures(node).structures)

    def list_parotid_candidates(self) -> dict[str, str]:
        """Return the plan's other segments by ID if a parotid is not recognised, as in an unnamed label map."""
        node = self.case.get_node(PLANNING_CONTOURS)
        names = get_segment_names(node) if node is not None else {}
        if set(DEFAULT_STRUCTURES) <= {get_match_key(name) for name in names.values()}:
            return {}
        return {key: name for key, name in names.items() if get_match_key(name) not in DEFAULT_STRUCTURES}

    def name_parotid(self, segment_id: str, name: str) -> None:
        node = self.case.require_node(PLANNING_CONTOURS)
        if name in map(get_match_key, get_segment_names(node).values()):
            raise IgrtError(f"The plan already has a {name}. Rename that segment first, in the Segment Editor.")
        node.GetSegmentation().GetSegment(segment_id).SetName(name)

    def _extract_if_archive(self, path: Path, load: Callable[[Path], None]) -> None:
        if not is_archive(path):
            load(path)
            return
        directory = Path(tempfile.mkdtemp(prefix="igrt-", dir=self.temporary_directory))
        remove_at_exit(directory)
        self.jobs.start_job(ExtractArchive(path=path, output_directory=directory / path.name), load)

    def _load_patient(self, job: LoadPatient | SimulateDemoPatient, file_name: str) -> None:
        self.jobs.start_job(job, lambda patient: self.jobs.run_incrementally(self._add_patient(patient, file_name)))

    def _show_input(self, role: str, node: Node | None) -> None:
        self.case.select_input(role, node)
        if role == MVCT and node is not None:
            self.views.centre_on_volume(node)
        # The views may show the previous planning CT, alone or in a fusion.
        if role in (MVCT, PLANNING) and (mvct := self.case.get_node(MVCT)) is not None:
            self.case.set_setting(SHOW_DIFFERENCE, "")
            self.views.show_side_by_side(mvct, self.case.get_node(CONVERTED))

    def _add_scan(self, role: str, file_name: str, scan: LoadedScan) -> None:
        name = _TITLES[role][0].upper() + _TITLES[role][1:]
        node = push_image(self.case.scene, name, scan.image, scan.dicom_file)
        node.SetAttribute(_FILE_NAME, file_name)
        if (date := _read_identity(node).date[:10]) and role == MVCT:
            node.SetName(choose_node_name(self.case.scene, f"{name} {date}"))
        elif node.GetName() != name:  # the file name tells two scans apart better than a number
            node.SetName(choose_node_name(self.case.scene, f"{name} {file_name}"))
        self._show_input(role, node)
        self.jobs.set_status_message(*scan.notes)

    def _add_dose(self, file_name: str, dose: Dose) -> None:
        node = push_image(self.case.scene, "Planned dose", dose.image)
        node.SetAttribute(_FILE_NAME, file_name)
        set_volume_display(node, (0, float(dose.values.max())), "Rainbow")
        self._show_input(DOSE, node)
        self.jobs.set_status_message(*dose.notes)

    def _add_contours(self, contours: StructureSet, file_name: str) -> Iterator[None]:
        node = add_segmentation(self.case.scene, "Planning contours", self.case.require_node(PLANNING))
        node.SetDisplayVisibility(False)
        node.SetAttribute(_FILE_NAME, file_name)
        for structure in contours.structures:
            yield
            push_structure(node, structure, get_index_to_physical(contours.grid))
        self._show_input(PLANNING_CONTOURS, node)
        self.jobs.set_status_message(*contours.notes)

    def _add_patient(self, patient: LoadedPatient, file_name: str) -> Iterator[None]:
        self._add_scan(MVCT, file_name, patient.mvct)
        self._show_input(PLANNING, None)  # an earlier patient's plan must not stay beside this MVCT
        yield
        notes = list(patient.notes)
        if patient.planning is not None:
            self._add_scan(PLANNING, file_name, patient.planning)
            yield
        if patient.transform is not None:
            apply_registration(self.case, patient.transform, LOADED)
        if patient.dose is not None:
            self._add_dose(file_name, patient.dose)
        if patient.contours is not None:
            yield from self._add_contours(patient.contours, file_name)
            notes += patient.contours.notes
        self.jobs.set_status_message(*notes)


def _read_identity(volume: Node) -> "Identity":
    from igrt.io.dicom.identity import Identity, read_identity  # pydicom is slow to import

    header = get_stored_header(volume) or get_node_header(volume)
    path = get_dicom_file(volume)
    return read_identity(path, header.get(FRAME, "")) if path else Identity("", "")
