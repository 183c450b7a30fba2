"""Removal of temporary directories, which contain patient data, even if the process is killed.

A cleanup process reads their paths from a pipe, and removes them when the pipe closes.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path


def remove_at_exit(directory: Path) -> None:
    with contextlib.suppress(OSError):  # a failed cleanup process must not make the write fail
        pipe = _start_cleanup_process().stdin
        assert pipe is not None
        pipe.write(os.fsencode(directory.absolute()) + b"\0")


@cache
def _start_cleanup_process() -> "subprocess.Popen[bytes]":
    """Start the cleanup process once, in a new session so that Ctrl-C in the terminal does not stop it."""
    return subprocess.Popen(
        [sys.executable, "-PS", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


if __name__ == "__main__":
    # The last item is empty, or is a truncated path that could name a parent directory.
    for name in sys.stdin.buffer.read().split(b"\0")[:-1]:
        shutil.rmtree(os.fsdecode(name), ignore_errors=True)
