import hashlib
import stat

import pytest

from igrt.core import patient_digest
from igrt.core.header import PATIENT, get_header, has_conflict
from igrt.io.volumes import read_volume, write_volume
from support.dicom import PATIENT_ID, write_ct
from support.shapes import create_small_ct


@pytest.fixture
def switch_machine(monkeypatch, tmp_path):
    def switch_machine(name):
        monkeypatch.setenv("IGRT_HOME", str(tmp_path / name))
        patient_digest._load_key.cache_clear()

    yield switch_machine
    patient_digest._load_key.cache_clear()


def export_volume(directory, patient_id=PATIENT_ID):
    write_ct(create_small_ct(), directory / "ct", PatientID=patient_id)
    write_volume(read_volume(directory / "ct"), directory / "ct.nrrd")
    return directory / "ct.nrrd"


def have_different_patients(first, second):
    return has_conflict(get_header(read_volume(first)), get_header(read_volume(second)), PATIENT)


def test_volume_file_omits_unkeyed_digest(tmp_path):
    unkeyed = hashlib.sha256(PATIENT_ID.casefold().encode()).hexdigest()[:12]
    assert unkeyed.encode() not in export_volume(tmp_path).read_bytes()


def test_digest_accepts_same_patient_across_machines(tmp_path, switch_machine):
    switch_machine("first")
    first = export_volume(tmp_path / "a")
    switch_machine("second")
    second = export_volume(tmp_path / "b")
    assert get_header(read_volume(first))[PATIENT] != get_header(read_volume(second))[PATIENT]
    assert not have_different_patients(first, second)


def test_digest_distinguishes_patients_across_runs(tmp_path, switch_machine):
    switch_machine("only")
    first = export_volume(tmp_path / "a")
    switch_machine("only")
    assert have_different_patients(first, export_volume(tmp_path / "b", "another"))


def test_key_directory_is_private(tmp_path, switch_machine):
    switch_machine("home")
    export_volume(tmp_path)
    assert stat.S_IMODE((tmp_path / "home/keys").stat().st_mode) == 0o700


def test_digest_distinguishes_patients_without_writable_directory(tmp_path, switch_machine):
    (tmp_path / "file").touch()
    switch_machine("file/home")
    assert have_different_patients(export_volume(tmp_path / "a"), export_volume(tmp_path / "b", "another"))
