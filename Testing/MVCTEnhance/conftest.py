from pathlib import Path

import pytest

from support.desktop import pythonqt
from support.desktop.application import Desktop


@pytest.fixture
def desktop(monkeypatch):
    pythonqt.faults.clear()
    desktop = Desktop(monkeypatch)
    desktop.open(Path(__file__).resolve().parents[2] / "MVCTEnhance", "MVCTEnhance")
    yield desktop
    desktop.close()
    assert pythonqt.faults == []
