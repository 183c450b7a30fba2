"""The per-user private directory, for secret keys and autosaved work."""

import contextlib
import os
import secrets
from pathlib import Path


def get_private_path(*parts: str) -> Path:
    """Return a path under ``$IGRT_HOME``, by default ``~/.igrt``, without creating anything."""
    return Path(os.environ.get("IGRT_HOME") or Path.home() / ".igrt", *parts)


def create_private_directory(*parts: str) -> Path:
    """Create a directory under ``get_private_path()`` that other users cannot access."""
    get_private_path().mkdir(mode=0o700, parents=True, exist_ok=True)
    for depth in range(1, len(parts) + 1):
        get_private_path(*parts[:depth]).mkdir(mode=0o700, exist_ok=True)
    return get_private_path(*parts)


def load_private_key(name: str) -> bytes:
    """Return the key ``name``, creating it on first use. If the directory is not writable, return a temporary key."""
    new_key = secrets.token_hex(32).encode()
    try:
        path = create_private_directory("keys") / name
        with contextlib.suppress(FileExistsError), path.open("xb") as file:
            file.write(new_key)
        return path.read_bytes() or new_key
    except (OSError, RuntimeError):
        return new_key
