import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Extract what commit 6496ff9 stored into the working directory, and return the values that it computed."""
    shutil.unpack_archive(Path(__file__).with_name("6496ff9.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())
