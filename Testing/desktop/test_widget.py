import sys

import pytest
import slicer

from igrt.io.volumes import write_volume
from igrt.scene.layouts import THREE_PLANES_LAYOUT
from support.checkout import ROOT
from support.desktop.application import Desktop


@pytest.fixture
def desktop(isolated_desktop):
    """A reload closes the worker."""
    return isolated_desktop


@pytest.fixture
def restore_engine_modules():
    """Restore ``sys.modules``, because other tests hold references to the classes of the first import."""
    original = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "igrt"}
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "igrt"]:
        del sys.modules[name]
    sys.modules.update(original)


def test_layout_is_registered_at_startup(monkeypatch, tmp_path, request):
    desktop = Desktop(monkeypatch, tmp_path)
    layout_node = desktop.scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    assert not layout_node.IsLayoutDescription(THREE_PLANES_LAYOUT)
    desktop.load_module(ROOT / "MVCTEnhance", "MVCTEnhance")
    request.addfinalizer(desktop.unload_module)
    assert layout_node.IsLayoutDescription(THREE_PLANES_LAYOUT)


def test_reloaded_module_fills_its_panels(desktop):
    slicer.util.reloadScriptedModule("MVCTEnhance")
    desktop.wait_until_idle()
    assert desktop.find_widget("Convert.methodBox").count() == 4
    assert not desktop.find_widget("Status.answerButton").isVisible()


def test_reloaded_module_shows_errors(desktop):
    slicer.util.reloadScriptedModule("MVCTEnhance")
    desktop.wait_until_idle()
    desktop.click("Load.openMvctButton", "missing.nrrd")
    assert "does not exist" in desktop.status


def test_reload_disconnects_previous_editor(desktop, day, tmp_path):
    write_volume(day.mvct[:, :, :2], tmp_path / "mvct.nrrd")
    desktop.click("Load.openMvctButton", tmp_path / "mvct.nrrd")
    desktop.click("Contour.drawButton")
    previous = desktop.get_enabled_widget("Contour.editor")
    slicer.util.reloadScriptedModule("MVCTEnhance")
    desktop.wait_until_idle()
    assert (previous.editor_node, previous.scene, previous.has_shortcuts) == (None, None, False)
    assert desktop.get_enabled_widget("Contour.editor").has_shortcuts


def test_reload_button_reimports_packages(restore_engine_modules, desktop):
    names = ("igrt.scene.workflow", "MVCTEnhanceLib.load_panel")
    previous = [sys.modules[name] for name in names]
    desktop.widget.onReload()
    desktop.wait_until_idle()
    assert all(sys.modules[name] is not module for name, module in zip(names, previous, strict=True))
    assert isinstance(desktop.workflow, sys.modules["igrt.scene.workflow"].Workflow)
