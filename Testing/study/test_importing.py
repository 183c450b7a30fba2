from dataclasses import replace

import pytest

from igrt.core.structures import StructureSet
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.contour_files import write_contours
from igrt.study.folder import PLANNING
from igrt.study.importing import import_readings
from igrt.study.readings import Readings
from support.observers import create_small_patient, create_test_study

IMAGE, GLANDS = create_small_patient()
TABLE = "observer,case,condition,file\nAnn,A,MVCT,a.seg.nrrd\n"


@pytest.fixture
def study(tmp_path):
    return create_test_study(tmp_path / "study", {"A": IMAGE}, ["MVCT", PLANNING], ["Ann"])


def test_import_with_invalid_row_submits_nothing(study, tmp_path):
    write_contours(StructureSet(GLANDS, IMAGE), tmp_path / "a.seg.nrrd")
    (tmp_path / "readings.csv").write_text(TABLE + "Ann,B,MVCT,a.seg.nrrd\n")
    with pytest.raises(IgrtError, match=r"Line 3.*no case 'B'"):
        import_readings(study, tmp_path / "readings.csv")
    assert not Readings(study, "Ann").get_submitted_codes()


def test_import_with_wrong_laterality_can_be_retried(study, tmp_path):
    (tmp_path / "readings.csv").write_text(TABLE)
    swapped = [replace(gland, name=other.name) for gland, other in zip(GLANDS, GLANDS[::-1], strict=True)]
    write_contours(StructureSet(swapped, IMAGE), tmp_path / "a.seg.nrrd")
    with pytest.raises(SafetyCheckError, match="Line 2: Parotid_L is drawn on the patient's right"):
        import_readings(study, tmp_path / "readings.csv")
    write_contours(StructureSet(GLANDS, IMAGE), tmp_path / "a.seg.nrrd", overwrite=True)
    assert import_readings(study, tmp_path / "readings.csv") == ["Imported 1 readings."]


def test_import_names_unused_column(study, tmp_path):
    write_contours(StructureSet(GLANDS, IMAGE), tmp_path / "a.seg.nrrd")
    (tmp_path / "readings.csv").write_text(
        "observer\tcase\tcondition\tfile\tTool\nAnn\tA\tMVCT\ta.seg.nrrd\tPen\n", "utf-16"
    )
    assert import_readings(study, tmp_path / "readings.csv")[1] == "Columns that were not used: 'Tool'."
