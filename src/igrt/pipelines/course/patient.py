"""Finding the scans, the contours and the doses of a course in a patient's export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from igrt.conversion.checks import check_planning_ct
from igrt.core.dose import Dose, check_planned_dose
from igrt.core.header import FRAME, MODEL, PATIENT, SCAN, Header, get_header, has_conflict, is_megavoltage
from igrt.core.transforms import get_transform_matrix
from igrt.errors import AmbiguousInputError, IgrtError
from igrt.io.dicom.catalogue import Catalogue, read_catalogue
from igrt.io.dicom.entries import Series
from igrt.io.dicom.patient import find_planning_cts, is_kilovoltage_daily_scan
from igrt.io.dicom.plan_doses import (
    PlanDose,
    find_planned_doses,
    find_recomputed_doses,
    list_plan_doses,
    read_plan_dose,
)
from igrt.io.dicom.series import read_series
from igrt.io.doses import read_dose
from igrt.io.source_series import record_source_series
from igrt.io.transforms import read_transform
from igrt.io.volumes import Scan, open_scan


@dataclass(frozen=True, eq=False)
class PatientExport:
    catalogue: Catalogue
    daily_scans: list[Series]
    """In date order."""
    planning: Scan
    contours_path: Path
    doses: list[PlanDose]

    @classmethod
    def open(
        cls,
        directory: Path,
        planning_path: str | Path | None,
        contours_path: str | Path | None,
        chosen_paths: Sequence[Path],
        force: bool,
    ) -> "PatientExport":
        if not directory.is_dir():
            raise IgrtError(f"{directory} is not a directory. Give the directory of one patient's DICOM export.")
        catalogue = read_catalogue(directory)
        scans = _find_daily_scans(catalogue)
        if planning_path is None:
            series = catalogue.choose_entry(
                find_planning_cts(catalogue, scans[0]), "planning CT of this patient", chosen_paths
            )
            planning = Scan(read_series(series), series)
        else:
            planning = open_scan(Path(planning_path), "planning CT", log_notes=False)
        if has_conflict(get_header(planning.image), scans[0].header, PATIENT):
            raise IgrtError("The MVCTs and the planning CT have different patient IDs. Give the data of one patient.")
        if not force:
            check_planning_ct(planning.image)
        if contours_path is None:
            entries = catalogue.find_contours(planning.series.header, planning.series.uid) if planning.series else []
            contours_path = catalogue.choose_entry(entries, "contours of the planning CT", chosen_paths).path
        scans = [each for each in scans if not planning.series or each.uid != planning.series.uid]
        return cls(catalogue, scans, planning, Path(contours_path), list_plan_doses(catalogue))

    def read_planned_dose(self, path: str | Path | None, force: bool) -> Dose | None:
        """Return the dose in ``path``, or else the export's dose of the planning CT if there is one."""
        header, series = get_header(self.planning.image), self.planning.series
        if path is not None:
            dose = read_dose(path, header)
        elif candidates := find_planned_doses(self.doses, header, series.uid) if series else []:
            try:
                dose = read_plan_dose(self.catalogue.choose_entry(candidates, "dose"))
            except AmbiguousInputError:
                raise IgrtError(
                    f"The export has {len(candidates)} doses of the planning CT. Give the treated one."
                ) from None
        elif self.doses:
            raise IgrtError("No dose of the export is in the planning CT's frame of reference.")
        else:
            return None
        check_planned_dose(dose, self.planning.image, force)
        return dose

    def read_clinic_matrix(self, series: Series, header: Header) -> np.ndarray | None:
        """Return the registration that the clinic recorded for ``series``, whose image has ``header``."""
        planning_header = get_header(self.planning.image)
        entries = self.catalogue.find_registrations(series, self.planning.series or planning_header)
        if not self._is_frame_unique(series):  # a REG of another day would match by its frame of reference alone
            entries = [entry for entry in entries if series.instance_uids & entry.refers_to]
        if len(entries) > 1:
            raise IgrtError(f"The export has {len(entries)} registrations of this scan. Keep only the treated one.")
        if not entries:
            return None
        record_source_series(header, series)
        return get_transform_matrix(read_transform(entries[0].path, header, planning_header))

    def find_recomputed_dose(self, series: Series, header: Header) -> PlanDose | None:
        doses = find_recomputed_doses(self.doses, series, header.get(SCAN, ""), self._is_frame_unique(series))
        if len(doses) > 1:
            raise IgrtError(f"The export has {len(doses)} recomputed doses of this scan. Keep only one.")
        return doses[0] if doses else None

    def _is_frame_unique(self, series: Series) -> bool:
        headers = [get_header(self.planning.image), *(each.header for each in self.daily_scans if each is not series)]
        return all(header.get(FRAME) != series.header.get(FRAME) for header in headers)


def _find_daily_scans(catalogue: Catalogue) -> list[Series]:
    scans = [each for each in catalogue.find_mvcts() if is_megavoltage(each.header) and MODEL not in each.header]
    scans += [each for each in catalogue.series if not each.is_fragment and is_kilovoltage_daily_scan(each)]
    if not scans:
        raise IgrtError(
            f"{catalogue.directory} contains no CT series whose header identifies an MVCT or a daily kV scan. "
            "Check the directory."
        )
    patients = {each.header.get(PATIENT) for each in [each for each in scans if not each.is_fragment] or scans}
    if len(patients) > 1:
        raise IgrtError(f"{catalogue.directory} contains MVCTs of several patients. Give the directory of one patient.")
    scans = [series for series in scans if series.header.get(PATIENT) in patients]  # without stray files
    return sorted(scans, key=lambda series: series.date)
