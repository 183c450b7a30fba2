import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import convert
from igrt.segmentation.inference import OrganSegmenter
from igrt.simulation.treatment import simulate_demo_patient
from support.dicom import export_patient

# `make test-scene` runs these, in the environment that has slicer-core.
SCENE_TESTS = ["desktop", "MVCTEnhance", "ProjectionInterp", "released/test_scenes.py", "scene", "support", "web"]
collect_ignore = [] if find_spec("slicer") else [*SCENE_TESTS]
if "SLICER" not in os.environ:
    collect_ignore.append("application")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_directory(tmp_path_factory):
    """Keep test keys and autosaves out of the user's private directory."""
    path = tmp_path_factory.mktemp("private")
    os.environ["IGRT_HOME"] = str(path)
    return path


@pytest.fixture(scope="session")
def data():
    """The public scans that docs/benchmarks.md lists, in shared/data beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data is absent")
    return directory


@pytest.fixture(scope="session")
def day():
    return simulate_demo_patient()


@pytest.fixture(scope="session")
def generator():
    return choose_method(device="cpu")


@pytest.fixture(scope="session")
def segmenter():
    return OrganSegmenter()


@pytest.fixture(scope="session")
def converted(day, generator):
    return convert(day.mvct, generator)


@pytest.fixture(scope="session")
def patient(day, tmp_path_factory):
    """The demo patient as TomoTherapy and a planning system would export them."""
    return export_patient(day, tmp_path_factory.mktemp("patient") / "Müller José")
