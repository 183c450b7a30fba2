import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.geometry import is_same_grid
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.errors import IgrtError
from igrt.io.contour_files import write_contours
from igrt.io.volumes import read_volume, write_volume
from igrt.study.creation import Rules, create_study
from igrt.study.folder import Study
from igrt.study.readings import Readings
from igrt.study.scoring import score_study
from support.commands import run_command
from support.shapes import get_array


@pytest.fixture(scope="module")
def directory(day, tmp_path_factory):
    """The input files of a study with one case."""
    directory = tmp_path_factory.mktemp("inputs")
    write_volume(sitk.DICOMOrient(day.mvct, "RAI"), directory / "scans/mv.nrrd")
    write_volume(day.planning, directory / "scans/plan.nrrd")
    write_contours(day.planning_contours, directory / "plan.seg.nrrd")
    write_contours(day.true_contours, directory / "true.seg.nrrd")
    (directory / "cases.csv").write_text(
        "Our cases;;\nCase;MVCT;Planning CT;Slices;Days;Contours\n"
        "A;scans\\mv.nrrd;scans/plan.nrrd;9 to 20;14,0;plan.seg.nrrd\n"
    )
    return directory


@pytest.fixture(scope="module")
def study(directory):
    run_command(f"study create '{directory}/cases.csv' '{directory}/study' --observer Ann --propagated")
    return Study.open(directory / "study")


@pytest.fixture(scope="module")
def images(study):
    """The MVCT, the converted MVCT and the planning CT."""
    (case,) = study.read_key().cases
    return [read_volume(study.get_image_path(code)) for code in case.codes.values()]


def test_create_study_records_days_between_scans(study):
    assert [case.days for case in study.read_key().cases] == [14]


def test_create_study_uses_mvct_grid_for_all_conditions(images, day):
    assert all(is_same_grid(image, day.mvct[:, :, 8:20]) for image in images)


def test_create_study_preserves_mvct_values(images, day):
    assert (get_array(images[0]) == get_array(day.mvct)[8:20].clip(AIR_HU)).all()


def test_create_study_registers_planning_ct(images):
    _, converted, planning = map(get_array, images)
    assert np.median(np.abs(planning - converted)[planning > BODY_THRESHOLD_HU]) < 20


def test_create_study_propagates_contours_to_all_conditions(study):
    readings = Readings(study, "Ann")
    assert [bool(readings.load_draft(code)[0]) for code in readings.order] == [True, True, True]


def test_create_study_rejects_existing_study(directory, study):
    with pytest.raises(IgrtError, match="holds other files"):
        run_command(f"study create '{directory}/cases.csv' '{study.directory}' --observer Ann")


def test_create_study_rejects_key_inside_study(tmp_path):
    with pytest.raises(IgrtError, match="key_path must be outside"):
        create_study([], str(tmp_path / "study"), Rules(["Ann"]), key_path=str(tmp_path / "study/key.json"))


@pytest.mark.parametrize(
    "invalid", [{"observers": ["Ann", "ann"]}, {"structures": []}, {"order": "random"}, {"wash_out_days": -1}]
)
def test_rules_error_names_invalid_parameter(invalid):
    (parameter,) = invalid
    with pytest.raises(IgrtError, match=f"{parameter} must be"):
        Rules(**{"observers": ["Ann"]} | invalid)


@pytest.fixture(scope="module")
def imported_results(directory, study):
    """The scores of a copy of the study, after an import that includes contours on the original planning CT."""
    copy = shutil.copytree(study.directory, directory / "copy")
    (directory / "readings.csv").write_text(
        "observer,case,condition,file\nann,a,planning ct,plan.seg.nrrd\nAnn,A,MVCT,true.seg.nrrd\n"
    )
    run_command(f"study import '{copy}' '{directory}/readings.csv'")
    return score_study(Study.open(copy))


def test_import_applies_registration_to_planning_contours(imported_results):
    dice = [reading.score.dice for reading in imported_results.scored if reading.condition == "MVCT"]
    assert dice == pytest.approx([0.81, 0.81], abs=0.04)


def test_score_study_lists_missing_condition(imported_results):
    assert [entry["condition"] for entry in imported_results.missing] == ["Converted"]
