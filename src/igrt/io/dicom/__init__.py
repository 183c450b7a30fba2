"""Finding DICOM objects in directories, and reading and writing CT, RTSTRUCT, SEG and REG. See docs/formats.md."""

from pathlib import Path

SLICE_FILES = "igrt_*.dcm"
_DICOMDIR_SOP_CLASS = b"1.2.840.10008.1.3.10"


def is_dicom(path: Path) -> bool:
    """Detect DICOM by content, because exports often have no extension and old files have no preamble."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(132)
    return header[128:] == b"DICM" or (header[:2] in (b"\x08\x00", b"\x02\x00") and header[3:4] == b"\x00")


def resolve_dicomdir(path: Path) -> Path:
    """Return the directory that ``path`` indexes if it is a DICOMDIR, and otherwise ``path``."""
    if not is_dicom(path):
        return path
    with path.open("rb") as file:
        return path.parent if _DICOMDIR_SOP_CLASS in file.read(256) else path
