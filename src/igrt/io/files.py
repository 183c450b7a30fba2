"""Atomic writes: a failed write leaves no partial output."""

import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from igrt.errors import IgrtError, OutputExistsError
from igrt.io.temporary_cleanup import remove_at_exit

_STAGING_PREFIX = ".igrt-"


def check_output(path: Path, overwrite: bool) -> None:
    """Reject an output file that exists or is not writable. Call it before a long computation."""
    if path.is_dir():
        raise IgrtError(f"{path} is a directory. Give a file name.")
    _check_writable(path)
    if path.exists() and not overwrite:
        raise OutputExistsError(path)


def check_inputs_preserved(output_path: Path | None, *input_paths: Path | None) -> None:
    """Reject an output that is an input, or a directory that contains one, even if overwriting is allowed."""
    if output_path is None or not output_path.exists():
        return
    for path in filter(None, input_paths):
        if path.exists() and any(map(output_path.samefile, (path, *path.resolve().parents))):
            raise IgrtError(f"Writing {output_path} would replace the input {path}. Choose another name.")


@contextmanager
def stage_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path with the same file name, and rename it to ``path`` if the block succeeds."""
    check_output(path, overwrite)
    with _create_staging_directory(path) as staging_directory:
        yield staging_directory / path.name
        try:
            if not overwrite:
                path.touch(exist_ok=False)  # exclusive, so that only one of two concurrent writes succeeds
        except FileExistsError:
            raise IgrtError(f"Another process created {path} during the write. Choose another name.") from None
        (staging_directory / path.name).replace(path)


def check_output_directory(path: Path, overwrite: bool, *replaceable_patterns: str) -> None:
    """Reject a non-empty directory. ``overwrite`` accepts one whose files all match ``replaceable_patterns``."""
    if path.is_file():
        raise IgrtError(f"{path} is a file. Give a directory name.")
    _check_writable(path)
    entries = list(path.iterdir()) if path.is_dir() else []
    if not all(any(map(entry.match, replaceable_patterns)) for entry in entries):
        raise IgrtError(f"{path} holds other files, which will not be replaced. Choose a new or empty directory.")
    if entries and not overwrite:
        raise OutputExistsError(path)


@contextmanager
def stage_directory(path: Path, overwrite: bool, *replaceable_patterns: str) -> Iterator[Path]:
    """Yield an empty staging directory, and rename it to ``path`` if the block succeeds."""
    check_output_directory(path, overwrite, *replaceable_patterns)
    path = path.resolve()
    with _create_staging_directory(path) as staging_directory:
        new_directory = staging_directory / "new"
        backup_directory = staging_directory / "old"
        new_directory.mkdir()
        yield new_directory
        if path.exists() and overwrite:
            path.rename(backup_directory)
        elif path.exists():
            path.rmdir()  # fails if another process has added files
        try:
            new_directory.rename(path)
        finally:
            if not path.exists() and backup_directory.exists():
                backup_directory.rename(path)


@contextmanager
def stage_additions(directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory. If the block succeeds, move its files into ``directory``, overwriting."""
    with _create_staging_directory(directory / "files") as staging_directory:
        yield staging_directory
        for file in sorted(staging_directory.iterdir()):
            file.replace(directory / file.name)


def write_text(text: str, path: Path, overwrite: bool = False) -> None:
    with stage_file(path, overwrite) as staging_path:
        staging_path.write_text(text, encoding="utf-8", newline="")


def claim_directory(marker: Path, inputs: Mapping[str, object], mismatch_message: str) -> None:
    """Record the ``inputs`` of a resumable job in ``marker``. Raise ``mismatch_message`` if it records others."""
    text = json.dumps(inputs)
    check_directory_unused(marker)
    if not marker.is_file():
        write_text(text, marker)
    elif marker.read_bytes() != text.encode():
        raise IgrtError(mismatch_message)


def check_directory_unused(marker: Path) -> None:
    """Reject a non-empty directory without ``marker``, the file that identifies a resumable job."""
    directory = marker.parent
    if not marker.is_file() and (directory.is_file() or any(directory.glob("[!.]*"))):
        raise IgrtError(f"{directory} is in use, and not by a {marker.stem}. Choose a new or empty directory.")


def remove_stale_staging(directory: Path, before: float = math.inf) -> None:
    """Remove staging directories that a power failure left, if modified before the timestamp ``before``.

    Set ``before`` if other processes may be writing to ``directory``.
    """
    for staging_directory in directory.glob(f"{_STAGING_PREFIX}*"):
        if staging_directory.stat().st_mtime < before:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _check_writable(path: Path) -> None:
    directory = next(filter(Path.exists, path.resolve().parents), path)
    if not os.access(directory, os.W_OK):
        raise IgrtError(f"Cannot write {path}: {directory} is read-only. Choose another directory.")


@contextmanager
def _create_staging_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory on the file system of ``path``, so that renaming is atomic."""
    # Do not use tempfile: on Windows, other users of a shared drive cannot read files created in its directories.
    directory = path.parent / f"{_STAGING_PREFIX}{secrets.token_hex(4)}"
    try:
        directory.mkdir(parents=True)
        try:
            remove_at_exit(directory)
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
    except OSError as error:
        reason = error.strerror or error
        raise IgrtError(f"Cannot write {path}: {reason}. Check the directory and free space.") from error
