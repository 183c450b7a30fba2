"""A short course of the synthetic patient, written as a clinic's DICOM export."""

from datetime import date, timedelta
from pathlib import Path

from igrt.core.dose import Dose
from igrt.core.header import FRAME, get_header, set_header
from igrt.core.structures import StructureSet
from igrt.io.contour_files import write_contours
from igrt.io.dicom.ct_writer import write_series
from igrt.io.dicom.rtdose_writer import write_rtdose
from igrt.io.volumes import open_scan
from igrt.progress import Progress
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import TreatmentDay, simulate_treatment_day

_FIRST_DATE = date(2026, 1, 5)
_COARSE_SCANNER = Scanner(matrix=208, pixel_mm=1.2, views=200)  # for speed
_SHRINKAGE_BY_WEEK = {0: 0.0, 2: 0.15, 4: 0.3}


def write_demo_export(
    day: TreatmentDay, contours: StructureSet, dose: Dose, directory: Path, progress: Progress
) -> None:
    """Write the plan, and an MVCT from every second week with glands that shrink and move medially."""
    write_series(day.planning, directory / "planning_ct", False, None, acquisition_date=f"{_FIRST_DATE - timedelta(7)}")
    planning = open_scan(directory / "planning_ct")
    write_contours(contours, directory / "contours.dcm", scan=planning)
    image = set_header(dose.replace_values(dose.values).image, dose.header | {FRAME: get_header(planning.image)[FRAME]})
    write_rtdose(Dose(image), directory / "dose.dcm", False, planning.series)
    for index, (week, shrinkage) in enumerate(_SHRINKAGE_BY_WEEK.items()):
        progress(index / len(_SHRINKAGE_BY_WEEK), "Simulating a course")
        mvct = simulate_treatment_day(
            day.planning,
            day.planning_contours,
            shrinkage,
            15 * shrinkage,
            slices=26,
            scanner=_COARSE_SCANNER,
            seed=week,
        ).mvct
        scan_date = f"{_FIRST_DATE + timedelta(weeks=week)}"
        write_series(mvct, directory / f"mvct_week_{week + 1}", False, planning.series, acquisition_date=scan_date)
