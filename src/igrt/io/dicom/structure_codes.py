"""The DICOM terms and codes that describe a structure in an RTSTRUCT or a SEG."""

import re
from typing import TYPE_CHECKING

from igrt.core.organs import get_standard_name
from igrt.core.origin import Origin, is_automatic
from igrt.core.structures import Structure

if TYPE_CHECKING:
    from pydicom.sr.coding import Code

_TARGET_TYPES = ("GTV", "CTV", "PTV")
# From TG-263 names to pydicom's keywords for SNOMED CT concepts.
_ORGAN_CONCEPTS = {
    "Parotid": "ParotidGland",
    "Glnd_Submand": "SubmandibularGland",
    "Glnd_Lacrimal": "LacrimalGland",
    "OpticNrv": "OpticNerve",
    "Eye": "Eye",
    "Lens": "Lens",
    "Lung": "Lung",
    "Kidney": "Kidney",
    "BrachialPlex": "BrachialPlexus",
    "Brainstem": "BrainStem",
    "SpinalCord": "SpinalCord",
    "Bone_Mandible": "Mandible",
    "Larynx": "Larynx",
    "Esophagus": "Esophagus",
    "Cavity_Oral": "OralCavity",
    "Glnd_Thyroid": "Thyroid",
    "OpticChiasm": "OpticChiasm",
}


def get_algorithm_type(structure: Structure) -> str:
    """SEG and IHE-RO require a value, and none means "unknown". SEMIAUTOMATIC is the most neutral."""
    if is_automatic(structure.origin) or structure.origin == Origin.SIMULATED:
        return "AUTOMATIC"
    return "MANUAL" if structure.origin == Origin.DRAWN else "SEMIAUTOMATIC"


def get_interpreted_type(structure: Structure) -> str:
    """Return the source file's RT ROI Interpreted Type, or else infer one from the name, because IHE-RO requires it."""
    name = structure.name.strip().upper()
    if structure.roi_type:
        return structure.roi_type
    if name in ("BODY", "EXTERNAL"):
        return "EXTERNAL"
    return name[:3] if name.startswith(_TARGET_TYPES) else "ORGAN"


def get_segment_codes(structure: Structure) -> "tuple[Code, Code, Code | None]":
    """Return the Segmented Property category, type and laterality modifier."""
    from pydicom.sr.codedict import codes  # slow to import

    organ_name, side = re.findall(r"^(.*?)(?:_([LR]))?$", get_standard_name(structure.name) or "")[0]
    if organ_name in _ORGAN_CONCEPTS:
        laterality = {"L": codes.SCT.Left, "R": codes.SCT.Right}.get(side)
        return codes.SCT.AnatomicalStructure, getattr(codes.SCT, _ORGAN_CONCEPTS[organ_name]), laterality
    if organ_name:
        return codes.SCT.AnatomicalStructure, codes.SCT.Organ, None
    if (roi_type := get_interpreted_type(structure)) in _TARGET_TYPES:
        return codes.DCM.RTTarget, getattr(codes.SCT, roi_type), None
    return codes.SCT.Tissue, codes.SCT.Tissue, None
