"""The private directory in which a server stores its autosave."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from igrt.io.locks import LockedError, acquire_lock
from igrt.private_directory import create_private_directory


@contextlib.contextmanager
def reserve_autosave_directory(served_directory: Path) -> Iterator[Path]:
    """Lock and yield an autosave directory for ``served_directory``, preferring one that contains saved work.

    Concurrent servers get separate directories.
    """
    prefix = hashlib.sha256(os.fsencode(served_directory.resolve())).hexdigest()[:12]
    state_paths = create_private_directory("autosave").glob(f"{prefix}_*/state.json")
    names_with_work = sorted(path.parent.name for path in state_paths)
    numbered_names = (f"{prefix}_{number}" for number in itertools.count(1))
    for name in itertools.chain(names_with_work, numbered_names):
        directory = create_private_directory("autosave", name)
        try:
            lock = acquire_lock(directory / ".lock", "")
        except LockedError:
            continue
        with lock:
            yield directory
        return
