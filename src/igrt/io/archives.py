"""ZIP archives of DICOM files."""

import zipfile
import zlib
from pathlib import Path

from igrt.core.limits import MAX_ARCHIVE_BYTES, MAX_FILES
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def extract_archive(path: Path, directory: Path, progress: Progress = ignore_progress) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
                raise IgrtError(
                    f"{path.name} contains more than {MAX_FILES:,} files or {MAX_ARCHIVE_BYTES / 1e9:g} GB. "
                    "Extract it, and open the directory."
                )
            for index, member in enumerate(members):
                progress(index / len(members), "Extracting the archive")
                archive.extract(member, directory)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise IgrtError(f"{path.name} is damaged or encrypted. Extract it, and open the directory.") from error
