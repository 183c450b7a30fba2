from dataclasses import replace

from igrt.study.validation import validate_reading
from support.observers import create_small_patient

IMAGE, (LEFT, RIGHT) = create_small_patient()


def test_validate_reading_accepts_plausible_structures():
    assert validate_reading([LEFT, RIGHT], IMAGE) == []


def test_validate_reading_warns_on_empty_structure():
    assert validate_reading([LEFT, replace(RIGHT, voxels=RIGHT.voxels[:0])], IMAGE) == ["Parotid_R is empty."]


def test_validate_reading_warns_on_wrong_laterality():
    warnings = validate_reading([replace(RIGHT, name="Parotid_L"), RIGHT], IMAGE)
    assert warnings == ["Parotid_L is drawn on the patient's right."]
