"""Exclusive locks between processes, which the system releases when a process dies."""

import errno
import sys
from pathlib import Path
from typing import IO

from igrt.errors import IgrtError


class LockedError(IgrtError):
    """Another process, or another open file of this one, holds the lock."""


def acquire_lock(path: Path, message: str) -> IO[bytes]:
    """Lock ``path`` until the returned file is closed. Raise ``LockedError(message)`` if it is already locked."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("ab")
    except OSError as error:
        raise IgrtError(f"Cannot write to {path.parent}: {error.strerror}. Check its permissions.") from error
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):  # any other error means a file system without locks
            file.close()
            raise LockedError(message) from None
    return file
