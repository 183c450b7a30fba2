"""File access for the page, restricted to uploads and the served directory."""

import re
import shutil
import tempfile
from pathlib import Path, PureWindowsPath

from aiohttp import BodyPartReader, web

from igrt.core.limits import MAX_FILES
from igrt.errors import IgrtError
from igrt.io.dicom import is_dicom
from igrt.io.image_files import IMAGE_SUFFIXES

MAX_UPLOAD_BYTES = 2_000_000_000
_MAX_LISTED_ENTRIES = 500
_MAX_HEADER_BYTES = 10_000_000
_MAX_NAME_LENGTH = 80
_CHUNK_BYTES = 1 << 20
_SUFFIXES = (*IMAGE_SUFFIXES, ".tfm", ".zip")


class FileAccess:
    def __init__(self, served_directory: Path, upload_directory: Path) -> None:
        self.served_directory = served_directory.resolve()
        self.upload_directory = upload_directory
        self._uploaded_bytes = 0

    def list_directory(self, relative_path: str) -> dict[str, object]:
        """Return the listing for the file dialog, with paths relative to the served directory."""
        directory = self._resolve_within_root(relative_path)
        entries = sorted(directory.glob("[!.]*"), key=lambda path: (path.is_file(), path.name.casefold()))
        relative_directory = directory.relative_to(self.served_directory)
        return {
            "path": relative_directory.as_posix(),
            "parent": relative_directory.parent.as_posix(),
            "entries": [
                {"name": path.name, "path": (relative_directory / path.name).as_posix(), "is_directory": path.is_dir()}
                for path in entries[:_MAX_LISTED_ENTRIES]
            ],
            "omitted_count": max(len(entries) - _MAX_LISTED_ENTRIES, 0),
        }

    def resolve_path(self, relative_path: str) -> Path:
        """Return the absolute path of an input, after checking that loading it reads only the served directory."""
        path = self._resolve_within_root(relative_path)
        if not path.is_dir() and not is_dicom(path):
            _check_self_contained(path)
            return path
        # Loading one DICOM slice reads the other files in its directory too.
        input_paths = path.rglob("*") if path.is_dir() else path.parent.iterdir()
        for index, input_path in enumerate(input_paths):
            if index > MAX_FILES:
                raise IgrtError(
                    f"Opening {relative_path} would read more than {MAX_FILES:,} files. Choose one patient's directory."
                )
            if input_path.is_symlink():
                self._resolve_within_root(str(input_path.relative_to(self.served_directory)))
        return path

    async def receive_upload(self, request: web.Request) -> Path:
        """Store the files of a multipart form. Return the file, or their directory if there are several."""
        if request.content_length is None or self._uploaded_bytes + request.content_length > MAX_UPLOAD_BYTES:
            raise IgrtError(
                f"Uploads are limited to {MAX_UPLOAD_BYTES / 1e9:g} GB in total. "
                "Copy the files to the served directory and press Open."
            )
        directory = Path(tempfile.mkdtemp(dir=self.upload_directory))
        try:
            paths = await self._store_parts(request, directory)
            if len(paths) > 1:  # a DICOM series must be in one directory, and its files may have equal names
                (series_directory := directory / f"{len(paths)} uploaded files").mkdir()
                for index, path in enumerate(paths):
                    path.rename(series_directory / f"{index}_{path.name}")
            elif not is_dicom(paths[0]):
                _check_self_contained(paths[0])
        except BaseException:
            shutil.rmtree(directory)
            raise
        self._uploaded_bytes += request.content.total_bytes
        return series_directory if len(paths) > 1 else paths[0]

    async def _store_parts(self, request: web.Request, directory: Path) -> list[Path]:
        """Write each file of the form to a separate subdirectory of ``directory``."""
        paths: list[Path] = []
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader) or len(paths) == MAX_FILES:
                raise IgrtError(f"An upload must consist of at most {MAX_FILES:,} regular files.")
            path = directory / str(len(paths)) / _sanitise_file_name(part.filename or "")
            path.parent.mkdir()
            with path.open("wb") as file:
                while chunk := await part.read_chunk(_CHUNK_BYTES):
                    if self._uploaded_bytes + request.content.total_bytes > MAX_UPLOAD_BYTES:
                        raise IgrtError("The upload is larger than its Content-Length header. Try again.")
                    file.write(chunk)
            paths.append(path)
        if not paths:
            raise IgrtError("The upload contains no files. Choose at least one.")
        return paths

    def _resolve_within_root(self, relative_path: str) -> Path:
        path = (self.served_directory / relative_path).resolve()
        if not path.is_relative_to(self.served_directory):
            raise IgrtError(f"{relative_path} leads outside the served directory. Press Upload instead.")
        return path


def _sanitise_file_name(name: str) -> str:
    return re.sub(r"[^\w .-]", "_", PureWindowsPath(name).name).strip(" .")[-_MAX_NAME_LENGTH:] or "file"


def _check_self_contained(path: Path) -> None:
    """Reject unknown formats, and detached NRRD and MetaImage headers, which can refer to any file on the machine."""
    if not path.is_file() or not path.name.lower().endswith(_SUFFIXES):
        raise IgrtError(f"{path.name} must be DICOM or end in one of {', '.join(_SUFFIXES)}. Choose another file.")
    with path.open("rb") as file:
        content = file.read(_MAX_HEADER_BYTES)
    if content.startswith(b"NRRD"):
        header, *voxels = re.split(rb"\r?\n\r?\n", content, maxsplit=1)
        is_detached = not voxels or bool(re.search(rb"(?i)[\r\n]\s*data ?file\s*:", header))
    else:
        data_fields = re.findall(rb"ElementDataFile[^\n]*", content)
        has_local_data = data_fields and re.fullmatch(rb"\w+ = LOCAL\s*", data_fields[0])
        is_detached = path.suffix.lower() == ".mha" and not has_local_data
    if is_detached:
        raise IgrtError(f"{path.name} is a header without voxel data. Save the image as a single file.")
