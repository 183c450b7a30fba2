"""No file that an observer can read reveals a condition, and no file of a study identifies a patient."""

import json

import pytest

from igrt.errors import IgrtError
from igrt.report.study import report_study
from igrt.study.cases import read_cases
from igrt.study.creation import Rules, create_study
from igrt.study.folder import PLANNING, Study
from support.observers import create_small_patient, create_test_study, submit_simulated_readings

IMAGE, GLANDS = create_small_patient()
SD_MM = {"MVCT": 2, "Converted": 1, PLANNING: 1}


def create_one_case_study(directory, **rules):
    return create_test_study(directory, {"A": IMAGE[:, :, 4:12]}, list(SD_MM), ["Ann"], **rules)


def get_condition_order(study):
    conditions = {code: name for name, code in study.read_key().cases[0].codes.items()}
    return tuple(conditions[code] for code in study.design.orders["Ann"])


@pytest.mark.parametrize("order", ["balanced", "fixed"])
def test_order_of_conditions_is_not_predictable(order, tmp_path):
    first_conditions = {
        get_condition_order(create_one_case_study(tmp_path / str(index), order=order))[0] for index in range(16)
    }
    assert len(first_conditions) > 1


def test_study_directory_omits_key_material(tmp_path):
    study = create_one_case_study(tmp_path / "study")
    assert sorted(path.name for path in study.directory.iterdir()) == ["images", "study.json"]
    assert not {"seed", "order"} & json.loads((study.directory / "study.json").read_text()).keys()
    assert not study.locate_key().is_relative_to(tmp_path)


def test_moved_study_finds_its_key(tmp_path):
    study = create_one_case_study(tmp_path / "study")
    key = study.read_key()
    assert Study.open(study.directory.rename(tmp_path / "moved")).read_key() == key


def test_another_user_needs_the_key(tmp_path, monkeypatch):
    study = create_one_case_study(tmp_path / "study")
    key = study.read_key()
    key_path = study.locate_key()
    monkeypatch.setenv("IGRT_HOME", str(tmp_path / "observer"))
    with pytest.raises(IgrtError, match="key is not at"):
        Study.open(study.directory).read_key()
    assert Study.open(study.directory, key_path).read_key() == key


def test_key_of_another_study_is_rejected(tmp_path):
    first, second = (create_one_case_study(tmp_path / name) for name in "ab")
    with pytest.raises(IgrtError, match="not the key of this study"):
        Study.open(first.directory, second.locate_key()).read_key()


@pytest.mark.parametrize("is_finished", [False, True])
def test_report_archives_key_only_after_last_reading(is_finished, tmp_path):
    study = create_one_case_study(tmp_path / "study")
    submit_simulated_readings(study, GLANDS, SD_MM, skip=() if is_finished else {("A", "Ann", "Converted")})
    report_study(study, tmp_path / "report")
    assert (study.directory / "key.json").exists() == is_finished


@pytest.fixture(scope="module")
def propagated_study(patient, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    rules = Rules(["Ann"], propagated=True)
    return create_study(read_cases(patient.parent), directory, rules, ("mvct", "planning"))


def test_every_condition_starts_from_identical_contours(propagated_study):
    first, second = (
        propagated_study.get_start_contours_path(code).read_bytes() for code in propagated_study.design.orders["Ann"]
    )
    assert first == second


def test_export_directory_name_is_not_stored(propagated_study):
    assert [case.name for case in propagated_study.read_key().cases] == ["Case 1"]
    assert "ller" not in propagated_study.locate_key().read_text()
