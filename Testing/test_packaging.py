import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.checkout import ROOT, list_engine_files


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT / "src/igrt", directory / "src/igrt")
    for name in ("pyproject.toml", "README.md", "LICENSE.txt"):
        shutil.copy(ROOT / name, directory)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", directory], check=True)
    return next(directory.glob("dist/*.whl"))


@pytest.fixture
def cmake_settings():
    return dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text()))


def test_wheel_contains_every_engine_file(wheel_path):
    with zipfile.ZipFile(wheel_path) as wheel:
        assert {Path(name) for name in wheel.namelist() if name.startswith("igrt/")} == list_engine_files()


def test_wheel_runs_demo(wheel_path, tmp_path):
    site_directory = tmp_path / "site"
    shutil.unpack_archive(wheel_path, site_directory, "zip")
    script = f"import igrt.cli.main as cli; assert cli.__file__.startswith({str(site_directory)!r}); cli.main()"
    subprocess.run([sys.executable, "-c", script, "demo", tmp_path / "demo"], cwd=site_directory, check=True)
    assert "Parotid_L" in (tmp_path / "demo/report.html").read_text(encoding="utf-8")


def test_catalog_entry_matches_cmake(cmake_settings):
    entry = json.loads((ROOT / "Resources/IGRTEnhance.json").read_text())
    assert entry["category"] == "Radiotherapy"
    assert entry["build_dependencies"] == [cmake_settings["DEPENDS"]]


@pytest.mark.parametrize("setting", ["ICONURL", "SCREENSHOTURLS"])
def test_catalog_images_exist(cmake_settings, setting):
    for url in cmake_settings[setting].split():
        assert (ROOT / url.split("/main/")[1]).is_file()


def test_catalog_urls_pass_text_checks_of_extensions_index():
    """The index reads CMakeLists.txt with regular expressions, and requires a repository named Slicer..."""
    urls = re.findall(r'set\(EXTENSION_(?:ICONURL|SCREENSHOTURLS) "([^"]+)"\)', (ROOT / "CMakeLists.txt").read_text())
    repository = json.loads((ROOT / "Resources/IGRTEnhance.json").read_text())["scm_url"].removesuffix(".git")
    assert len(urls) == 2 and all(url.startswith(repository) and "$" not in url for url in urls)
    assert repository.rpartition("/")[2].startswith("Slicer")


def test_catalog_settings_have_no_semicolon():
    """Slicer's macros treat a value as a list, and keep only its first item."""
    assert not re.search(r'set\(EXTENSION_\w+ "[^"]*;', (ROOT / "CMakeLists.txt").read_text())
