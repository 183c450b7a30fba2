"""Image metadata: the type of scan, the patient digest, and the model that converted the image."""

import re
from collections.abc import Mapping

import SimpleITK as sitk

from igrt.core.correction import Correction
from igrt.core.patient_digest import are_different_patients, digest_patient_id, ensure_keyed
from igrt.errors import SafetyCheckError

MODALITY = "igrt_modality"
KVP = "igrt_kvp"
DESCRIPTION = "igrt_description"
FRAME = "igrt_frame_of_reference"
PATIENT = "igrt_patient"
"""A keyed digest of the patient ID."""
SCAN = "igrt_scan"
"""A digest of the acquired voxels. Conversions and contours inherit it, and a transform file records it."""
MODEL = "igrt_model"
MODEL_SHA256 = "igrt_model_sha256"
CORRECTION = "igrt_correction"
"""The calibration and the artefact that conversion removed, as ``Correction.format_text`` gives them."""
POSITION = "igrt_patient_position"
"""Of a cone-beam reconstruction: a ``PatientPosition``, or ``UNKNOWN_POSITION``."""
UNKNOWN_POSITION = "unknown"
UNKNOWN_POSITION_NOTE = (
    "The patient position is unknown, so the axes are those of the room. Left and right, front and back, head and "
    "feet, and inhale and exhale may be swapped. Reconstruct with the patient position to name them."
)
KEYS = (MODALITY, KVP, DESCRIPTION, FRAME, PATIENT, SCAN, MODEL, MODEL_SHA256, CORRECTION, POSITION)
FAILED_CHECKS = "FAILED CHECKS"
NOT_CHECKED = "NOT CHECKED"
MODEL_WARNINGS = (FAILED_CHECKS, NOT_CHECKED)
"""Prefixes of ``MODEL``, for a model that is not known to pass the hallucination checks."""

PLACEHOLDER_ID_PREFIX = "IGRT-ANON-"
"""Starts the patient ID of DICOM that igrt wrote from a volume file. Such an ID identifies no patient."""

type Header = dict[str, str]

# ITK's names for DICOM tags, which other tools also copy into volume files.
_TAGS = {MODALITY: "0008|0060", KVP: "0018|0060", DESCRIPTION: "0008|103e", FRAME: "0020|0052"}
_PATIENT_ID_TAG = "0010|0020"
_DERIVATION_TAG = "0008|2111"
_COMMENTS_TAG = "0020|4000"
SOURCE_TAGS = (*_TAGS.values(), _PATIENT_ID_TAG, _DERIVATION_TAG, _COMMENTS_TAG)

_NIFTI_CONVERSION_FIELD = "ITK_FileNotes"
_NIFTI_SCAN_FIELD = "aux_file"
_MIN_MEGAVOLTAGE_KVP = 1000


def parse_header(metadata: Mapping[str, str]) -> Header:
    """Return the non-empty header fields in ``metadata``, which has igrt keys, DICOM tags or NIfTI fields."""
    header = {key: (metadata.get(key) or metadata.get(_TAGS.get(key, key), "")).strip(" \0") for key in KEYS}
    patient_id = metadata.get(_PATIENT_ID_TAG, "").strip()
    if patient_id.startswith(PLACEHOLDER_ID_PREFIX):
        patient_id = ""
    header[PATIENT] = digest_patient_id(patient_id) if patient_id else ensure_keyed(header[PATIENT])
    if scan := re.search(r"igrt scan (\w+)", metadata.get(_COMMENTS_TAG) or metadata.get(_NIFTI_SCAN_FIELD, "")):
        header[SCAN] = header[SCAN] or scan[1]
    if correction := re.search(r"igrt corrected (.+HU)", metadata.get(_COMMENTS_TAG, "")):
        header[CORRECTION] = header[CORRECTION] or correction[1]
    derivation = metadata.get(_DERIVATION_TAG) or metadata.get(_NIFTI_CONVERSION_FIELD, "")
    note = re.match(r"igrt converted (\w*):(.+)", derivation)
    if note and not header[MODEL]:
        header[MODEL_SHA256] = note[1]
        header[MODEL] = note[2].strip()
    return {key: value for key, value in header.items() if value}


def format_conversion_note(header: Header, hash_length: int = 64) -> str:
    """Return the model's hash and name as one line, for formats without custom fields."""
    return f"igrt converted {header.get(MODEL_SHA256, '')[:hash_length]}:{header[MODEL]}"


def format_scan_note(header: Header) -> str:
    """Return the ``SCAN`` digest as one line, for formats without custom fields."""
    return f"igrt scan {header[SCAN]}" if SCAN in header else ""


def format_comments(header: Header) -> str:
    """Return the text of DICOM's Image Comments."""
    correction = f"igrt corrected {header[CORRECTION]}" if CORRECTION in header else ""
    return ". ".join(filter(None, [format_scan_note(header), correction]))


def get_header(image: sitk.Image | sitk.ImageFileReader) -> Header:
    return parse_header({key: image.GetMetaData(key) for key in image.GetMetaDataKeys()})


def set_header(image: sitk.Image, header: Header) -> sitk.Image:
    """Replace all metadata of ``image`` with ``header``, and return ``image``."""
    image.MakeUnique()  # EraseMetaData would also change the images that share the voxels
    for key in image.GetMetaDataKeys():
        image.EraseMetaData(key)
    # A line break would end the field in a text header.
    fields = {key: " ".join(value.split()).encode(errors="replace").decode() for key, value in header.items() if value}
    if MODEL in fields:
        fields[_NIFTI_CONVERSION_FIELD] = format_conversion_note(fields, hash_length=16)[:79]
        fields[_NIFTI_SCAN_FIELD] = format_scan_note(fields)
    for key, value in fields.items():
        image.SetMetaData(key, value)
    return image


def get_identity_fields(header: Header) -> Header:
    """Return the fields that objects derived from an image inherit."""
    return {key: header[key] for key in (FRAME, PATIENT, SCAN) if key in header}


def get_correction(header: Header) -> Correction | None:
    return Correction.parse_text(header.get(CORRECTION, ""))


def has_unknown_position(header: Header) -> bool:
    """Phases without the field were reconstructed without asking for the position."""
    is_unrecorded = POSITION not in header and header.get(DESCRIPTION, "").startswith("4D-CBCT")
    return is_unrecorded or header.get(POSITION) == UNKNOWN_POSITION


def has_conflict(first: Header, second: Header, key: str) -> bool:
    """Return True if both headers have ``key`` and their values differ."""
    if key not in first or key not in second:
        return False
    return are_different_patients(first[key], second[key]) if key == PATIENT else first[key] != second[key]


def check_same_patient(first: Header, second: Header, subject: str, force: bool = False) -> None:
    if not force and has_conflict(first, second, PATIENT):
        raise SafetyCheckError(f"{subject} have different patient IDs. Select data from one patient.")


def is_megavoltage(header: Header) -> bool | None:
    """Return whether the scan is megavoltage, or None if the header does not show it.

    The manufacturer is not used, because TomoTherapy also exports planning CTs.
    """
    if (kvp := re.match(r"\+?\d+\.?\d*(e\+?\d+)?", header.get(KVP, ""), re.IGNORECASE)) and float(kvp[0]) > 0:
        return float(kvp[0]) >= _MIN_MEGAVOLTAGE_KVP
    description = header.get(DESCRIPTION, "").lower()
    if "kvct" in description:
        return False
    return True if any(word in description for word in ("mvct", "tomoimage", "ctrue")) else None


def is_daily_image(header: Header) -> bool:
    """Return whether the description names a treatment machine's image, which may be kilovoltage."""
    return any(word in header.get(DESCRIPTION, "").lower() for word in ("clearrt", "ctrue", "tomoimage", "cbct"))
