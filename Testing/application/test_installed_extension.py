import os
import re
import subprocess
from pathlib import Path

import pytest

from support.checkout import ROOT


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    """Only a build tree of Slicer has its CMake macros. For a downloaded Slicer, the stand-in macros are used."""
    slicer_directory = Path(os.environ["SLICER"]).parent
    if not (slicer_directory / "SlicerConfig.cmake").is_file():
        slicer_directory = ROOT / "Testing/support/cmake"
    build, prefix = (tmp_path_factory.mktemp(name) for name in ("build", "extension"))
    options = [f"-DSlicer_DIR={slicer_directory}", "-DCMAKE_BUILD_TYPE=Release"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True)
    (entry_file,) = prefix.rglob("MVCTEnhance.py")
    return entry_file.parent


@pytest.mark.parametrize("name", ["MVCTEnhance", "ProjectionInterp"])
def test_self_test_passes_in_installed_tree(name, module_directory, display, tmp_path):
    script = tmp_path / "run_self_test.py"
    script.write_text(f"""
import igrt, slicer.testing
assert igrt.__file__.startswith({str(module_directory)!r}), igrt.__file__
slicer.testing.runUnitTest({str(module_directory)!r}, {name!r})
""")
    options = ["--no-splash", "--testing", "--additional-module-paths", module_directory, "--python-script", script]
    environment = os.environ | {"DISPLAY": display, "PYTHONPATH": ""}
    result = subprocess.run([os.environ["SLICER"], *options], env=environment, capture_output=True, text=True)
    output = result.stdout + result.stderr
    assert result.returncode == 0, output
    assert re.search(r"Ran [1-9]", output)
