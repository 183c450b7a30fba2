import pytest

from support.desktop.application import open_desktop


@pytest.fixture(scope="class")
def desktop(tmp_path_factory):
    """One open module for the tests of a class, because starting its worker is slow."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield from open_desktop("ProjectionInterp", monkeypatch, tmp_path_factory.mktemp("slicer"))


@pytest.fixture(scope="class")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("projections")
