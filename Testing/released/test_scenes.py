"""The scenes that commit 6496ff9 saved open without loss in each module."""

from pathlib import Path

import pytest
import slicer

from igrt.io.projection_files import read_projections
from support.desktop.fixtures import open_with_isolated_worker


@pytest.fixture
def desktop(request, expected, tmp_path_factory):
    """The scenes store relative DICOM paths, so the worker must start in the current working directory."""
    for desktop in open_with_isolated_worker(request.param, tmp_path_factory):
        assert desktop.scene.ReadFromMRB(str(Path(f"{request.param}.mrb").resolve()), True)
        desktop.wait_until_idle()
        yield desktop


@pytest.mark.parametrize("desktop", ["MVCTEnhance", "ProjectionInterp"], indirect=True)
def test_released_scene_restores_every_node(desktop, expected):
    for role, contents in expected[desktop.widget.moduleName]["nodes"].items():
        node = desktop.workflow.case.get_node(role)
        assert node.GetClassName() == contents["class"], role
        if "sum" in contents:
            assert slicer.util.arrayFromVolume(node).sum(dtype=float) == pytest.approx(contents["sum"]), role
        if "cells" in contents:
            rows, columns = range(node.GetNumberOfRows()), range(node.GetNumberOfColumns())
            assert [[node.GetCellText(row, column) for column in columns] for row in rows] == contents["cells"], role


@pytest.mark.parametrize("desktop", ["MVCTEnhance"], indirect=True)
def test_released_mvct_scene_gives_same_scores(desktop, expected):
    scores = desktop.workflow.evaluating.compute_scores()
    released = expected["MVCTEnhance"]
    assert [score.dice for score in scores] == pytest.approx(released["dice"], abs=1e-3)
    assert [score.origin for score in scores] == released["origins"]
    assert desktop.workflow.registering.get_parameters().shift_mm == pytest.approx(released["shift_mm"], abs=1e-3)


@pytest.mark.parametrize("desktop", ["MVCTEnhance"], indirect=True)
def test_released_mvct_scene_exports_dicom(desktop):
    for name in ("contours.dcm", "contours.seg.dcm"):
        desktop.click("Export.contoursButton", Path(name).resolve())
        assert Path(name).is_file(), desktop.status


@pytest.mark.parametrize("desktop", ["ProjectionInterp"], indirect=True)
def test_released_projection_scene_exports_projections(desktop):
    desktop.click("Interpolate.exportButton", Path("doubled.mha").resolve())
    assert read_projections(Path("doubled.mha")).count == 240


@pytest.mark.parametrize("desktop", ["ProjectionInterp"], indirect=True)
def test_released_projection_scene_exports_phases(desktop, expected):
    desktop.click("Reconstruct.exportButton", Path("phases").resolve())
    assert len(list(Path("phases").glob("phase_*.nrrd"))) == expected["ProjectionInterp"]["phase_count"]
