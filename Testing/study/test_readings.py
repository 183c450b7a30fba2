import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from igrt.errors import IgrtError
from igrt.study.folder import PLANNING, Study
from igrt.study.readings import Readings, get_status_rows
from support.observers import create_small_patient, create_test_study

IMAGE, GLANDS = create_small_patient()

# Saves a draft and submits it, but exits at the fsync call whose number is the second argument.
CRASH_SCRIPT = """
import os, sys
from igrt.io.volumes import read_volume
from igrt.study.folder import Study
from igrt.study.readings import Readings

readings = Readings(Study.open(sys.argv[1]), "Ann")
code = readings.get_next_reading()
image = read_volume(readings.study.get_image_path(code))
glands, _ = readings.load_draft(code)
real_fsync = os.fsync
calls = []

def fsync_or_exit(descriptor):
    calls.append(descriptor)
    if len(calls) == int(sys.argv[2]):
        os._exit(9)
    real_fsync(descriptor)

os.fsync = fsync_or_exit
readings.save_draft(code, glands, image, 50)
readings.submit(code, glands, image, 60)
"""


def create_two_case_study(directory, **rules):
    images = {"Smith": IMAGE, "Jones": IMAGE}
    return create_test_study(directory / "study", images, ["MVCT", PLANNING], ["Ann", "Bo"], **rules)


def submit_next_reading(readings):
    code = readings.get_next_reading()
    readings.submit(code, GLANDS, IMAGE, 30)
    return code


@pytest.fixture
def readings(tmp_path):
    return Readings(create_two_case_study(tmp_path), "Ann")


def test_study_files_omit_identifying_names(readings):
    submit_next_reading(readings)
    directory = readings.study.directory
    for path in directory.rglob("*"):
        content = str(path.relative_to(directory)).encode() + (path.read_bytes() if path.is_file() else b"")
        assert not any(name in content for name in (b"Smith", b"Jones", b"MVCT", b"Planning"))


def test_moved_study_accepts_submission(tmp_path):
    study = Study.open(create_two_case_study(tmp_path).directory.rename(tmp_path / "moved"))
    submit_next_reading(Readings(study, " ann"))
    assert [(row["submitted"], row["of"]) for row in get_status_rows(study)] == [(1, 4), (0, 4)]


@pytest.fixture(scope="module")
def wash_out_study(tmp_path_factory):
    """A study with a wash-out of 7 days, in which Ann has read each patient once."""
    study = create_two_case_study(tmp_path_factory.mktemp("wash_out"), wash_out_days=7)
    for _ in range(2):
        submit_next_reading(Readings(study, "Ann"))
    return study


def test_wash_out_delays_next_reading(wash_out_study):
    delay = Readings(wash_out_study, "Ann").get_next_reading() - datetime.now(UTC)
    assert abs(delay - timedelta(days=7)) < timedelta(minutes=1)


def test_wash_out_is_separate_for_each_observer(wash_out_study):
    assert isinstance(Readings(wash_out_study, "Bo").get_next_reading(), str)


def test_submission_cannot_be_overwritten(readings):
    code = submit_next_reading(readings)
    with pytest.raises(IgrtError, match="locked"):
        readings.submit(code, GLANDS[::-1], IMAGE, 1)
    for stored, expected in zip(readings.read_contours(code).structures, GLANDS, strict=True):
        assert (stored.create_mask(IMAGE) == expected.create_mask(IMAGE)).all()


def test_read_contours_detects_modified_submission(readings):
    code = submit_next_reading(readings)
    (path,) = readings.study.directory.rglob("contours.seg.nrrd")
    path.write_bytes(path.read_bytes().replace(b"Parotid_L", b"Parotid_X"))
    with pytest.raises(IgrtError, match="changed after"):
        readings.read_contours(code)


def test_saved_work_survives_crash_during_write(readings):
    submitted_code = submit_next_reading(readings)
    expected_volumes = [structure.volume_cc for structure in readings.read_contours(submitted_code).structures]
    draft_code = readings.get_next_reading()
    readings.save_draft(draft_code, GLANDS, IMAGE, 40)
    for fsync_number, expected_seconds in ((1, 40), (2, 40), (3, 50), (4, 50)):
        command = [sys.executable, "-c", CRASH_SCRIPT, readings.study.directory, str(fsync_number)]
        assert subprocess.run(command).returncode == 9
        assert readings.get_next_reading() == draft_code
        assert readings.get_submitted_codes() == [submitted_code]
        structures, seconds = readings.load_draft(draft_code)
        assert seconds == expected_seconds
        assert [structure.volume_cc for structure in structures] == expected_volumes


def test_session_lock_rejects_second_session_of_observer(readings):
    with readings.acquire_session_lock(), pytest.raises(IgrtError, match="Ann already has a session open"):
        Readings(readings.study, "ann").acquire_session_lock()


def test_session_lock_allows_other_observer(readings):
    with readings.acquire_session_lock(), Readings(readings.study, "Bo").acquire_session_lock() as lock:
        assert not lock.closed


def test_session_lock_is_released_on_close(readings):
    readings.acquire_session_lock().close()
    with Readings(readings.study, "Ann").acquire_session_lock() as lock:
        assert not lock.closed
