import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile

from igrt.core.projections import Detector, PixelSizeRequiredError
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.projection_files import read_projections
from igrt.io.trajectory import write_trajectory
from support.commands import run_command

PIXELS = np.ones((6, 5, 7), np.uint16)
PNG_HEADER_BYTES = 33


def read_pixel_size(path):
    detector = read_projections(path).detector
    return detector.pixel_mm if detector.has_pixel_size else None


def write_png(path, chunk):
    """Write a PNG whose only optional chunk is ``chunk``: a name, then the data."""
    sitk.WriteImage(sitk.GetImageFromArray(PIXELS[0]), path)
    content = path.read_bytes()
    encoded = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(content[:PNG_HEADER_BYTES] + encoded + content[content.index(b"IDAT") - 4 :])


def create_imagej_tags(pixels_per_unit, **metadata):
    return {"imagej": True, "resolution": (pixels_per_unit,) * 2, "metadata": metadata}


@pytest.fixture
def unsized_path(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", PIXELS)
    write_trajectory(Trajectory.create_circular(np.arange(6) * 60.0), tmp_path / "scan.xml")
    return tmp_path / "scan.tif"


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (create_imagej_tags(0.25, unit="mm"), (4, 4)),
        (create_imagej_tags(1, unit="mm", yunit="cm"), (1, 10)),
        (create_imagej_tags(0.005, unit="micron"), (0.2, 0.2)),
        (create_imagej_tags(0.005, unit="\\u00B5m"), (0.2, 0.2)),
        ({"resolution": (25, 50), "resolutionunit": "CENTIMETER"}, (0.4, 0.2)),
        ({"resolution": (100, 100), "resolutionunit": "INCH"}, (0.254, 0.254)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 388, "PhysicalSizeY": 776}}, (0.388, 0.776)),
    ],
)
def test_tiff_pixel_size_is_read(tmp_path, tags, expected):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **tags)
    assert read_pixel_size(tmp_path / "a.tif") == pytest.approx(expected)


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"ome": True},
        {"resolution": (4, 4), "resolutionunit": "NONE"},
        {"resolution": (72, 72), "resolutionunit": "INCH"},
        {"resolution": (37.79, 37.79), "resolutionunit": "CENTIMETER"},
        create_imagej_tags(1, unit="pixel"),
        create_imagej_tags(300, unit="inch"),
    ],
)
def test_tiff_default_is_no_pixel_size(tmp_path, tags):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **tags)
    assert read_pixel_size(tmp_path / "a.tif") is None


@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        (b"pHYs" + struct.pack(">2IB", 2500, 250, 1), (0.4, 4)),
        (b"pHYs" + struct.pack(">2IB", 2835, 2835, 1), None),
        (b"pHYs" + struct.pack(">2IB", 3779, 3779, 1), None),
        (b"pHYs" + struct.pack(">2IB", 2500, 2500, 0), None),
        (b"sCAL\x014e-4\x002e-4", (0.4, 0.2)),
        (b"sCAL\x01.4\x00.2", (0.4, 0.2)),
    ],
    ids=["density", "72 dpi", "96 dpi", "aspect ratio", "metres", "ITK's millimetres"],
)
def test_png_pixel_size_is_read(tmp_path, chunk, expected):
    write_png(tmp_path / "a.png", chunk)
    assert read_pixel_size(tmp_path) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.mha", "a.nrrd"])
def test_itk_default_is_no_pixel_size(tmp_path, name):
    sitk.WriteImage(sitk.GetImageFromArray(PIXELS[0]), tmp_path / name)
    assert read_pixel_size(tmp_path) is None


def test_nrrd_units_are_applied(tmp_path):
    header = 'NRRD0004\ntype: ushort\ndimension: 3\nsizes: 7 5 6\nspacings: 0.04 0.02 1\nunits: "cm" "cm" ""\n'
    (tmp_path / "a.nrrd").write_bytes(f"{header}endian: little\nencoding: raw\n\n".encode() + PIXELS.tobytes())
    assert read_pixel_size(tmp_path / "a.nrrd") == pytest.approx((0.4, 0.2))


def test_given_pixel_size_replaces_stated_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **create_imagej_tags(0.25, unit="mm"))
    assert read_projections(tmp_path / "a.tif", pixel_mm=2).detector == Detector.create_centred((7, 5), (2, 2))


@pytest.mark.parametrize("pixel_mm", [0, 388, np.nan])
def test_given_pixel_size_must_be_plausible(unsized_path, pixel_mm):
    with pytest.raises(IgrtError, match="pixel size must be between"):
        read_projections(unsized_path, pixel_mm=pixel_mm)


@pytest.mark.parametrize("name", ["a.mha", "a.nrrd", "a.tif", "directory"])
def test_interpolate_invents_no_pixel_size(unsized_path, tmp_path, name):
    run_command(f"interpolate {unsized_path} {tmp_path / name} --method linear")
    assert read_pixel_size(tmp_path / name) is None


def test_interpolate_writes_given_pixel_size(unsized_path, tmp_path):
    run_command(f"interpolate {unsized_path} {tmp_path}/a.mha --method linear --pixel 0.5")
    assert read_projections(tmp_path / "a.mha").detector == Detector.create_centred((7, 5), (0.5, 0.5))


@pytest.mark.parametrize(
    "command",
    ["reconstruct scan.tif scan.xml a.nrrd", "interpolate scan.tif a.mha --geometry scan.xml --method linear"],
)
def test_geometry_requires_pixel_size(unsized_path, monkeypatch, command):
    monkeypatch.chdir(unsized_path.parent)
    with pytest.raises(PixelSizeRequiredError, match="--pixel"):
        run_command(command)
