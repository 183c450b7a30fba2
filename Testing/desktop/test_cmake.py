import os
import subprocess
import sys
from pathlib import Path

import cmake
import pytest

from support.checkout import ROOT, list_engine_files, list_files


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cmake")
    program = Path(cmake.CMAKE_BIN_DIR) / "cmake"
    options = (f"-DSlicer_DIR={ROOT / 'Testing/support/cmake'}", "-DBUILD_TESTING=ON")
    subprocess.run([program, "-S", ROOT, "-B", directory / "build", *options], check=True)
    subprocess.run([program, "--install", directory / "build", "--prefix", directory / "extension"], check=True)
    return directory / "extension/lib/Slicer-5.12/qt-scripted-modules"


def test_cmake_installs_every_file(install_directory):
    expected = list_engine_files() | list_files(ROOT / "MVCTEnhance") | list_files(ROOT / "ProjectionInterp")
    assert list_files(install_directory) == expected


def test_cmake_installs_only_entry_files_at_top_level(install_directory):
    assert {path.stem for path in install_directory.glob("*.py")} == {"MVCTEnhance", "ProjectionInterp"}


@pytest.mark.parametrize("layout", ["checkout", "installed"])
@pytest.mark.parametrize(("name", "button"), [("MVCTEnhance", "openMvctButton"), ("ProjectionInterp", "fileButton")])
def test_module_runs_job_from_each_layout(name, button, layout, install_directory, tmp_path):
    module_directory, engine_directory = (
        (install_directory, install_directory) if layout == "installed" else (ROOT / name, ROOT / "src")
    )
    script = f"""
import sys, pathlib, pytest
sys.path.remove({str(ROOT / "src")!r})  # the editable install, which Slicer lacks
from support.desktop.application import Desktop
from support.desktop.python_slicer import NOT_BUNDLED
desktop = Desktop(pytest.MonkeyPatch(), pathlib.Path.cwd())
desktop.open_module(pathlib.Path({str(module_directory)!r}), {name!r})
desktop.click("Load.{button}", "none.nrrd")
print(sys.modules["igrt"].__file__, desktop.workflow.jobs.worker.process.args[1], desktop.status, sep="\\n")
print(set(NOT_BUNDLED.values()) & set(sys.modules))
desktop.close()
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "Testing"), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    package_path, worker_path, status, unbundled_imports = output.splitlines()[-4:]
    assert Path(package_path).parents[1] == Path(worker_path).parents[2] == engine_directory
    assert "does not exist" in status
    assert unbundled_imports == "set()"
