from igrt.study.folder import PLANNING
from igrt.study.readings import Readings
from support.observers import create_small_patient, create_test_study
from support.waiting import wait_until


def test_session_continues_after_wash_out(driver, tmp_path):
    image, glands = create_small_patient()
    study = create_test_study(tmp_path, {"A": image}, ["MVCT", PLANNING], ["Ann"], wash_out_days=2 / 86400)
    readings, session = Readings(study, "Ann"), driver.workflow.session
    readings.submit(readings.order[0], glands, image, 1)
    session.begin_session(readings)
    assert "opens on" in driver.status.text
    wait_until(session.get_caption, driver.workflow.poll)
    assert session.get_caption() == "Ann: reading 2 of 2"
    session.end_session()
