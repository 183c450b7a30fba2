import pytest

from igrt.io.doses import write_dose
from igrt.simulation.head_plan import create_head_plan


def test_dose_is_shown_beside_dice(desktop, patient, day, tmp_path):
    write_dose(create_head_plan(day.planning, day.planning_contours)[1], tmp_path / "dose.nrrd")
    desktop.click("Load.patientButton", patient)
    desktop.click("Evaluate.doseButton", tmp_path / "dose.nrrd")
    for button in ("Register.registerButton", "Contour.propagateButton", "Evaluate.isodoseBox"):
        desktop.click(button)
    table = desktop.get_enabled_widget("Evaluate.doseView")
    planned_gy, today_gy = (float(table.get_column(name)[0]) for name in ("Plan Gy", "Today Gy"))
    assert today_gy - planned_gy == pytest.approx(4, abs=3)  # the glands have moved towards the target
    assert not desktop.find_widget("Evaluate.dvhLabel").pixmap().isNull()
