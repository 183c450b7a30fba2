import pytest

from igrt.errors import IgrtError
from igrt.web import graphics


def test_choose_graphics_names_missing_packages(monkeypatch):
    monkeypatch.setattr(graphics, "_PROBE_SCRIPT", "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(IgrtError, match="libegl1"):
        graphics.choose_graphics()
