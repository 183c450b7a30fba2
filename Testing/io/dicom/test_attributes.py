"""Attributes that contours and derived images inherit from their source."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from igrt.contours.propagation import propagate
from igrt.core.organs import ORGANS
from igrt.core.structures import Structure
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.dicom.structure_codes import get_segment_codes
from igrt.io.volumes import write_volume
from support.dicom import NAME, create_dicom_scan, list_conformance_errors
from support.shapes import create_block, create_structure_set


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ct")
    return create_dicom_scan(directory, PatientIdentityRemoved="YES", DeidentificationMethod="Basic profile")


@pytest.fixture
def contours(scan):
    target = create_block("Boost", scan.image, np.s_[2:5], np.s_[5:9], np.s_[5:9])
    return create_structure_set(scan.image, replace(target, colour=(1.0, 0.2, 0.0), roi_type="PTV"))


@pytest.mark.parametrize("name", ["a.dcm", "a.seg.dcm", "a.seg.nrrd", "a.nrrd"])
def test_propagation_preserves_structure_attributes(scan, contours, name, tmp_path):
    write_contours(contours, tmp_path / "plan.dcm", scan=scan)
    planning_contours = read_contours(tmp_path / "plan.dcm", scan)
    shift = sitk.TranslationTransform(3, (0.7, 0, 0))
    write_contours(propagate(scan.image, scan.image, planning_contours, shift, rigid=True), tmp_path / name, scan=scan)
    (structure,) = read_contours(tmp_path / name, scan).structures
    assert structure.colour == pytest.approx((1, 0.2, 0), abs=0.01)
    assert structure.roi_type == ("" if name == "a.seg.dcm" else "PTV")  # SEG has no such attribute


def test_seg_does_not_label_unknown_origin_manual(scan, contours, tmp_path):
    write_contours(contours, tmp_path / "a.seg.dcm", scan=scan)
    (segment,) = pydicom.dcmread(tmp_path / "a.seg.dcm").SegmentSequence
    assert (segment.SegmentAlgorithmType, segment.SegmentAlgorithmName) == ("SEMIAUTOMATIC", "Unknown")
    assert read_contours(tmp_path / "a.seg.dcm").structures[0].origin == "unknown"


@pytest.mark.parametrize("name", ["a.dcm", "a.seg.dcm", "derived/igrt_0001.dcm"])
def test_derived_object_keeps_patient_identity_removed(scan, contours, name, tmp_path):
    if name.startswith("derived"):
        write_volume(scan.image, tmp_path / "derived", source=scan.series)
    else:
        write_contours(contours, tmp_path / name, scan=scan)
    dataset = pydicom.dcmread(tmp_path / name)
    assert (dataset.PatientIdentityRemoved, dataset.DeidentificationMethod) == ("YES", "Basic profile")
    assert list_conformance_errors(tmp_path / name) == []


def write_named_structures(scan, path, *names):
    structures = (create_block(name, scan.image, 2, 5, 5) for name in names)
    write_contours(create_structure_set(scan.image, *structures), path, scan=scan)
    return pydicom.dcmread(path)


@pytest.mark.parametrize("file_name", ["a.dcm", "a.seg.dcm"])
@pytest.mark.parametrize(("name", "character_set"), [("Rückenmark", "ISO_IR 100"), ("Rdzeń", "ISO_IR 192")])
def test_character_set_is_latin_1_if_text_fits(scan, file_name, name, character_set, tmp_path):
    dataset = write_named_structures(scan, tmp_path / file_name, name)
    assert (dataset.SpecificCharacterSet, dataset.PatientName) == (character_set, NAME)
    assert read_contours(tmp_path / file_name, scan).structures[0].name == name


def test_rtstruct_has_values_that_ihe_ro_requires(scan, tmp_path):
    dataset = write_named_structures(scan, tmp_path / "a.dcm", "PTV70", "Body", "Node", "node")
    assert [roi.ROIName for roi in dataset.StructureSetROISequence] == ["PTV70", "Body", "Node", "node (2)"]
    assert {roi.ROIGenerationAlgorithm for roi in dataset.StructureSetROISequence} == {"SEMIAUTOMATIC"}
    roi_types = [item.RTROIInterpretedType for item in dataset.RTROIObservationsSequence]
    assert roi_types == ["PTV", "EXTERNAL", "ORGAN", "ORGAN"]


def test_seg_codes_organ_with_laterality(scan, tmp_path):
    dataset = write_named_structures(scan, tmp_path / "a.seg.dcm", "Left parotid", "PTV70", "Node")
    codes = [segment.SegmentedPropertyTypeCodeSequence[0] for segment in dataset.SegmentSequence]
    assert [code.CodeMeaning for code in codes] == ["Parotid gland", "PTV", "Tissue"]
    assert codes[0].SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == "Left"


def test_standard_organs_have_anatomical_codes():
    structures = [Structure(organ.structure_names[0], np.zeros((0, 0, 0)), np.eye(4)) for organ in ORGANS]
    assert {get_segment_codes(structure)[0].meaning for structure in structures} == {"Anatomical Structure"}
