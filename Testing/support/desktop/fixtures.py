"""Fixtures that open MVCTEnhance in the stand-in. The stand-in patches globals, so a test can use only one."""

import pytest

from support.desktop.application import open_desktop
from support.workers import get_shared_worker


def open_with_isolated_worker(name, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield from open_desktop(name, monkeypatch, tmp_path_factory.mktemp("slicer"))


def open_with_shared_worker(name, tmp_path_factory):
    for desktop in open_with_isolated_worker(name, tmp_path_factory):
        jobs = desktop.workflow.jobs
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(jobs, "worker", get_shared_worker())
            yield desktop
            jobs.cancel()


@pytest.fixture
def desktop(tmp_path_factory):
    """Its worker is shared between tests, and can import every package."""
    yield from open_with_shared_worker("MVCTEnhance", tmp_path_factory)


@pytest.fixture
def isolated_desktop(tmp_path_factory):
    """Its worker is new, and can import only the packages that Slicer bundles or the module has installed."""
    yield from open_with_isolated_worker("MVCTEnhance", tmp_path_factory)
