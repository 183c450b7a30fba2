from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies

from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.trajectory import read_trajectory, write_trajectory
from support.shapes import SEEDS

DISTANCES = (
    "<SourceToIsocenterDistance>1000</SourceToIsocenterDistance>"
    "<SourceToDetectorDistance>1536</SourceToDetectorDistance>"
)
TWO_PROJECTIONS = (
    "<Projection><GantryAngle>10</GantryAngle><ProjectionOffsetX>5</ProjectionOffsetX></Projection>"
    "<Projection><gantryangle> 340 </gantryangle><ProjectionOffsetX>7</ProjectionOffsetX></Projection>"
)


def write_geometry(directory, body):
    path = directory / "geometry.xml"
    path.write_text(f'<!DOCTYPE RTKGEOMETRY><RTKThreeDCircularGeometry version="3">{body}</RTKThreeDCircularGeometry>')
    return path


def write_random_trajectory(directory, seed):
    columns = np.random.default_rng(seed).uniform(1, 360, (13, 4))
    write_trajectory(Trajectory(*columns), directory / "random.xml", overwrite=True)
    return directory / "random.xml", columns


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("xml")


@pytest.fixture
def trajectory(tmp_path):
    path = write_geometry(tmp_path, DISTANCES + "<ProjectionOffsetY>2</ProjectionOffsetY>" + TWO_PROJECTIONS)
    return read_trajectory(path)


def test_read_trajectory_applies_shared_values(trajectory):
    assert trajectory.table.tolist() == [[10, 1000, 1536, 5, 2], [340, 1000, 1536, 7, 2]]


def test_read_trajectory_reads_open_jaw_as_infinite(tmp_path):
    jaws = "<CollimationUInf>40</CollimationUInf><CollimationVSup>1.79769313486232e+308</CollimationVSup>"
    trajectory = read_trajectory(write_geometry(tmp_path, DISTANCES + jaws + TWO_PROJECTIONS))
    assert trajectory.table[0, -4:].tolist() == [40, np.inf, np.inf, np.inf]


def test_write_trajectory_keeps_jaw_that_opens(tmp_path):
    trajectory = replace(Trajectory.create_circular(np.arange(2.0)), jaw_v_low_mm=np.array([30, np.inf]))
    write_trajectory(trajectory, tmp_path / "output.xml")
    assert read_trajectory(tmp_path / "output.xml").jaw_v_low_mm.tolist() == [30, np.inf]


def test_read_trajectory_accepts_str(tmp_path):
    assert len(read_trajectory(str(write_geometry(tmp_path, DISTANCES + TWO_PROJECTIONS)))) == 2


def test_write_trajectory_matches_rtk_matrix(trajectory, tmp_path):
    write_trajectory(trajectory, tmp_path / "output.xml")
    matrix = np.array((tmp_path / "output.xml").read_text().split("Matrix>")[1][:-2].split(), float)
    expected = [-1513.5329, 0, 261.7996, 5000, -0.3473, -1536, -1.9696, 2000, 0.1736, 0, 0.9848, -1000]
    assert matrix == pytest.approx(expected, abs=1e-4)


def test_check_count_rejects_mismatch(trajectory):
    with pytest.raises(IgrtError, match="3 projections, but the geometry lists 2"):
        trajectory.check_count(3)


@given(SEEDS)
def test_trajectory_round_trips_exactly(directory, seed):
    path, columns = write_random_trajectory(directory, seed)
    np.testing.assert_array_equal(read_trajectory(path).table.T, columns)


@given(SEEDS, strategies.floats(0, 0.99))
def test_read_trajectory_rejects_truncated_file(directory, seed, length_ratio):
    path, _ = write_random_trajectory(directory, seed)
    path.write_bytes(path.read_bytes()[: int(length_ratio * path.stat().st_size)])
    with pytest.raises(IgrtError, match="damaged"):
        read_trajectory(path)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (TWO_PROJECTIONS, "distances"),
        (DISTANCES, "with projections"),
        (DISTANCES + "<RadiusCylindricalDetector>9</RadiusCylindricalDetector>" + TWO_PROJECTIONS, "Cylindrical"),
    ],
    ids=["no distances", "no projections", "curved detector"],
)
def test_read_trajectory_rejects_unsupported_geometry(tmp_path, body, message):
    with pytest.raises(IgrtError, match=message):
        read_trajectory(write_geometry(tmp_path, body))


@pytest.mark.parametrize(("name", "message"), [("missing.xml", "does not exist"), (".", "is a directory")])
def test_read_trajectory_rejects_invalid_path(tmp_path, name, message):
    with pytest.raises(IgrtError, match=message):
        read_trajectory(tmp_path / name)
