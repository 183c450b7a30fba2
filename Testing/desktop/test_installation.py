import os
import subprocess
import sys

import numpy as np
import pytest

from igrt.errors import IgrtError
from igrt.io.volumes import write_volume
from igrt.scene.case import CONVERTED
from igrt.worker.jobs import TORCH


@pytest.fixture
def loaded(desktop, day, tmp_path):
    write_volume(day.mvct[:, :, 10:12], tmp_path / "mvct.nrrd")
    desktop.click("Load.openMvctButton", tmp_path / "mvct.nrrd")
    return desktop


def count_torch_installs(desktop):
    return [packages for packages, _ in desktop.installs].count("torch")


def test_declining_installs_nothing(loaded):
    loaded.accepts_installs = False
    loaded.click("Convert.convertButton")
    assert "not installed" in loaded.status
    assert loaded.installs == []


def test_conversion_installs_packages_on_retry(loaded):
    loaded.accepts_installs = False
    loaded.click("Convert.convertButton")
    loaded.accepts_installs = True
    loaded.click("Convert.convertButton")
    assert [packages for packages, _ in loaded.installs] == ["torch", ["safetensors>=0.7"]]
    assert loaded.workflow.case.get_node(CONVERTED) is not None


def test_intel_mac_installs_torch_for_conversion(loaded, monkeypatch):
    with monkeypatch.context() as intel_mac:
        intel_mac.setattr(sys, "platform", "darwin")
        intel_mac.setattr("platform.machine", lambda: "x86_64")
        loaded.click("Convert.convertButton")
    assert count_torch_installs(loaded) == 1


def test_intel_mac_refuses_step_that_needs_newer_torch(desktop, monkeypatch):
    from igrt.desktop.installation import install_requirements

    with monkeypatch.context() as intel_mac, pytest.raises(IgrtError, match=r"PyTorch 2\.2"):
        intel_mac.setattr(sys, "platform", "darwin")
        intel_mac.setattr("platform.machine", lambda: "x86_64")
        install_requirements([TORCH])
    assert desktop.installs == []


def test_second_click_during_install_starts_no_nested_install(loaded):
    loaded.during_torch_install = loaded.find_widget("Convert.convertButton").click
    loaded.click("Convert.convertButton")
    assert count_torch_installs(loaded) == 1
    assert loaded.workflow.case.get_node(CONVERTED) is not None


def test_panel_is_busy_during_install(loaded):
    enabled = []

    def record_button_state():
        loaded.wait_until_idle(lambda: "Installing" in loaded.status)
        enabled.append(loaded.find_widget("Convert.convertButton").isEnabled())

    loaded.during_torch_install = record_button_state
    loaded.click("Convert.convertButton")
    assert enabled == [False]


def test_closing_scene_during_install_cancels_job(loaded):
    loaded.during_torch_install = lambda: loaded.scene.Clear(False)
    loaded.click("Convert.convertButton")
    assert loaded.status == "Cancelled."
    assert loaded.scene.GetFirstNodeByClass("vtkMRMLVolumeNode") is None


def test_install_from_other_module_is_refused_during_install(loaded):
    from igrt.desktop.installation import install_requirements

    def install_again():
        with pytest.raises(IgrtError, match="Another module"):
            install_requirements(["torch>=2"])

    loaded.during_torch_install = install_again
    loaded.click("Convert.convertButton")
    assert count_torch_installs(loaded) == 1


def test_packages_are_installed_in_testing_mode(loaded):
    loaded.is_testing = True
    loaded.click("Convert.convertButton")
    assert loaded.workflow.case.get_node(CONVERTED) is not None


def test_every_install_pins_bundled_packages(loaded):
    loaded.click("Convert.convertButton")
    assert len(loaded.installs) == 2
    for _, constraints in loaded.installs:
        assert f"numpy=={np.__version__}" in constraints
        assert "SimpleITK==" in constraints


def test_install_restores_pip_constraint(loaded):
    loaded.click("Convert.convertButton")
    assert os.environ["PIP_CONSTRAINT"] == ""


def test_pip_honours_pins_in_directory_with_spaces(loaded, tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a b"))
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-index", "numpy<1"]
    results = []
    loaded.during_torch_install = lambda: results.append(subprocess.run(command, capture_output=True, text=True))
    loaded.click("Convert.convertButton")
    assert f"(constraint) numpy=={np.__version__}" in results[0].stdout
