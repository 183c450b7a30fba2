"""Valid files, corrupted at random: each reader returns a result or raises ``IgrtError``."""

import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from igrt.conversion.learned import LearnedConverter
from igrt.conversion.network import Generator
from igrt.core.geometry import get_grid
from igrt.core.header import FRAME
from igrt.core.projections import Detector, Projections
from igrt.core.structures import StructureSet
from igrt.core.trajectory import Trajectory
from igrt.core.transforms import create_rigid_transform
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.density_tables import read_density_table
from igrt.io.projection_files import read_projections
from igrt.io.projection_output import write_projections
from igrt.io.traces import read_trace
from igrt.io.trajectory import read_trajectory, write_trajectory
from igrt.io.transforms import read_transform, write_transform
from igrt.io.volumes import open_scan, read_volume, write_volume
from igrt.models.file import Model, read_model, write_model
from igrt.models.networks import get_weights
from igrt.study.cases import read_cases
from igrt.study.folder import Study
from igrt.study.importing import import_readings
from igrt.study.readings import get_status_rows
from igrt.study.score_files import read_scores
from igrt.study.scoring import score_study
from igrt.study.statistics import analyse
from support.dicom import MVCT_FRAME, PLAN_FRAME, TOMO, write_ct
from support.observers import create_small_patient, create_test_study, submit_simulated_readings

TRIAL_COUNT = int(os.environ.get("IGRT_FUZZ_TRIALS", "60"))
REPLACEMENT_TOKENS = [
    b"",
    b"-1",
    b"0",
    b"nan",
    b"1e308",
    b"99999999999",
    b"null",
    b"[]",
    b'"',
    b"\n",
    b",",
    b"\0",
    b"\xff",
    b"1.5",
]


def read_first_projections(path):
    stack = read_projections(path)
    return [stack.view(index) for index in range(min(stack.count, 4))]


def read_study_report(path):
    study = Study.open(path.parent)
    return get_status_rows(study), score_study(study).create_dice_table()


def read_registration(path):
    return read_transform(path, {FRAME: MVCT_FRAME}, {FRAME: PLAN_FRAME})


def import_reading_table(path):
    shutil.rmtree(path.parent / "unread/readings", ignore_errors=True)
    return import_readings(Study.open(path.parent / "unread"), path)


READERS = {
    "ct/*": read_volume,
    "a.nrrd": read_volume,
    "a.mha": read_volume,
    "a.nii": read_volume,
    "rs.dcm": read_contours,
    "a.seg.dcm": read_contours,
    "a.seg.nrrd": read_contours,
    "labels.nrrd": read_contours,
    "a.tfm": read_transform,
    "reg.dcm": read_registration,
    "readings.csv": import_reading_table,
    "a.xml": read_trajectory,
    "views.mha": read_first_projections,
    "views.tif": read_first_projections,
    "a.safetensors": lambda path: LearnedConverter(read_model(path), "cpu"),
    "trace.csv": read_trace,
    "density.csv": read_density_table,
    "cases.csv": read_cases,
    "scores.csv": lambda path: analyse(*read_scores(path, "A")[:2]),
    "study/study.json": read_study_report,
    "study/key.json": read_study_report,
}


@pytest.fixture(scope="module")
def valid_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("valid")
    image, glands = create_small_patient()
    write_ct(image[:, :, 6:9], directory / "ct")
    for name in ("a.nrrd", "a.mha", "a.nii"):
        write_volume(image[:8, :8, :2], directory / name)
    for name in ("rs.dcm", "a.seg.dcm", "a.seg.nrrd", "labels.nrrd"):
        write_contours(StructureSet(glands, get_grid(image)), directory / name, scan=open_scan(directory / "ct"))
    write_transform(create_rigid_transform(np.eye(4)), directory / "a.tfm")
    write_ct(image[:, :, 6:9], directory / "mvct", **TOMO)
    write_transform(
        create_rigid_transform(np.eye(4)),
        directory / "reg.dcm",
        scans=[open_scan(directory / name) for name in ("mvct", "ct")],
    )
    write_trajectory(Trajectory.create_circular(np.arange(3) * 120.0), directory / "a.xml")
    for name in ("views.mha", "views.tif"):
        write_projections(
            Projections.from_array(np.ones((3, 4, 4), np.float32), Detector.create_centred((4, 4), (1, 1))),
            directory / name,
        )
    network = Generator(1, (1, 1), (1,))
    model = Model("a", "residual-unet", network.settings, {}, get_weights(network))
    write_model(
        replace(model, settings=network.settings | {"calibration": {"shading": 0.1}}), directory / "a.safetensors"
    )
    for name, text in {
        "trace": "time,amplitude\n0,1\n1,3\n2,2\n",
        "density": "HU,density\n-1000,0\n0,1\n900,1.5\n",
        "cases": "case,mvct,planning,slices,days\nA,a.nrrd,a.mha,1 to 2,3\n",
        "readings": "observer,case,condition,file\nAnn,1,MVCT,a.seg.nrrd\n",
        "scores": "patient,A,B\n1,0.5,0.6\n2,0.4,0.7\n3,0.6,0.8\n",
    }.items():
        (directory / f"{name}.csv").write_text(text)
    sd_mm = {"MVCT": 1, "Planning CT": 1}
    submit_simulated_readings(create_test_study(directory / "study", {"A": image}, list(sd_mm), ["Ann"]), glands, sd_mm)
    Study.open(directory / "study").archive_key()
    create_test_study(directory / "unread", {"1": image}, list(sd_mm), ["Ann"])
    return directory


def corrupt_bytes(content, rng):
    offset = rng.integers(min(len(content), 4000))
    mutation = rng.integers(5)
    if mutation == 0:
        return content[: rng.integers(len(content))]
    if mutation == 1:
        return content[:offset] + rng.bytes(2) + content[offset + 2 :]
    tokens = list(re.finditer(rb"-?\d[\d.]*" if mutation < 4 else rb"\w+", content[:4000]))
    token = tokens[rng.integers(len(tokens))]
    replacement = REPLACEMENT_TOKENS[rng.integers(len(REPLACEMENT_TOKENS))]
    if mutation == 2:  # an equal length preserves the structure of a binary file
        replacement = replacement.ljust(len(token[0]))[: len(token[0])]
    return content[: token.start()] + replacement + content[token.end() :]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_reader_does_not_crash_on_corrupt_file(name, valid_files):
    path = min(valid_files.glob(name))
    rng = np.random.default_rng(0)
    rejected_count = 0
    crashes = {}
    READERS[name](path)
    content = path.read_bytes()
    for trial in range(TRIAL_COUNT):
        path.write_bytes(corrupt_bytes(content, rng))
        try:
            READERS[name](path)
        except IgrtError:
            rejected_count += 1
        except Exception as error:
            crashes.setdefault(repr(error)[:90], trial)
    path.write_bytes(content)
    assert not crashes, str(crashes)
    assert rejected_count > 0
