"""Running commands in the test's process, and reading their tables."""

import contextlib
import csv
import io
import shlex
from pathlib import Path

from igrt.cli.main import app


def run_command(command):
    """Return the standard output of ``igrt COMMAND``."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert not app(shlex.split(command), standalone_mode=False)
    return output.getvalue()


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))
