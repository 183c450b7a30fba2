"""The files are synthesised from the format specifications. None comes from a treatment machine."""

import struct
import sys

import numpy as np
import pytest

from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.projection_files import read_geometry, read_projections
from igrt.io.trajectory import write_trajectory

COUNTS = np.random.default_rng(0).integers(1000, 60000, (3, 16, 20))
ANGLES = (10.0, 20.5, 31.0)


def compress_varian(image):
    """Return the lookup table and the pixels: the first row and one pixel, then 4-byte prediction residuals."""
    flat = image.ravel().astype("<i4")
    width = image.shape[1]
    residuals = flat[width + 1 :] - flat[width:-1] - flat[1:-width] + flat[: -width - 1]
    return b"\xaa" * (len(residuals) // 4) + b"\x2a", flat[: width + 1].tobytes() + residuals.tobytes()


def encode_xim(image, angle):
    table, pixels = compress_varian(image)
    values = {"KVSourceRtn": angle, "KVDetectorLat": 16, "KVDetectorLng": 0, "PixelWidth": 0.05, "PixelHeight": 0.04}
    properties = b"".join(
        struct.pack(f"<i{len(key)}sid", len(key), key.encode(), 1, value) for key, value in values.items()
    )
    header = struct.pack("<8s7i", b"VMS.XI", 3, *image.shape[::-1], 32, 4, 1, len(table))
    tail = struct.pack("<3i", image.size * 4, 0, len(values))
    return header + table + struct.pack("<i", len(pixels)) + pixels + tail + properties


def encode_hnd(image, angle):
    header = bytearray(1024)
    struct.pack_into("<2I", header, 120, *image.shape[::-1])
    struct.pack_into("<2d", header, 352, 0.5, 0.4)
    struct.pack_into("<d", header, 432, angle)
    return bytes(header) + b"".join(compress_varian(image))


def encode_his(image, angle):
    rows, columns = image.shape
    header = struct.pack("<2H6x6H10xH34x", 0x7000, 68, 32, 1, 1, rows, columns, 1, 4)
    return header + bytes(32) + (65535 - image).astype("<u2").tobytes()


def format_tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


FRAMES = "".join(format_tags(Frame=format_tags(GantryAngle=angle - 360, UCentre=-115, VCentre=1)) for angle in ANGLES)
OBI = format_tags(CalibratedSAD=1000, CalibratedSID=1499, FanType="HalfFan", DetectorPosLat=148)
OBI += format_tags(CalibratedDetectorOffsetX=1, CalibratedDetectorOffsetY=2)
VENDORS = {
    ".xim": (encode_xim, format_tags(SAD=1000, SID=1500), [[180 - angle, 1000, 1500, 160, 0] for angle in ANGLES]),
    ".hnd": (encode_hnd, OBI, [[angle, 1000, 1499, 149, 2] for angle in ANGLES]),
    ".his": (encode_his, FRAMES, [[angle, 1000, 1536, 115, -1] for angle in ANGLES]),
}


def export_scan(directory, suffix):
    encode, geometry, _ = VENDORS[suffix.lower()]
    for number, image, angle in zip((1, 2, 10), COUNTS, ANGLES, strict=True):
        (directory / f"Proj_{number}{suffix}").write_bytes(encode(image, angle))
    (directory / "scan.xml").write_text(format_tags(Scan=geometry))


@pytest.mark.parametrize("suffix", [*VENDORS, ".XIM", ".HIS"], scope="class")
class TestVendorScan:
    @pytest.fixture(scope="class")
    @staticmethod
    def directory(tmp_path_factory, suffix):
        directory = tmp_path_factory.mktemp("scan")
        export_scan(directory, suffix)
        if suffix == ".xim":  # a TrueBeam scan can end in an empty frame
            (directory / "Proj_11.xim").write_bytes(struct.pack("<8s7i", b"VMS.XI", *[0] * 7))
        return directory

    def test_projections_are_line_integrals(self, directory, suffix):
        stack = read_projections(directory, 62000)
        expected = np.log(62000 / COUNTS)
        if suffix.lower() == ".his":  # RTK crops Elekta's border
            expected = expected[:, 4:-4, 4:-4]
        np.testing.assert_allclose([stack.view(index) for index in range(stack.count)], expected, atol=2e-3)

    def test_detector_has_vendor_pixel_size(self, directory, suffix):
        expected = (409.6 / 20, 409.6 / 16) if suffix.lower() == ".his" else (0.5, 0.4)
        assert read_projections(directory).detector.pixel_mm == pytest.approx(expected)

    def test_detector_is_centred(self, directory):
        detector = read_projections(directory).detector
        assert [detector.get_pixel_positions(axis).mean() for axis in (0, 1)] == pytest.approx([0, 0], abs=1e-6)

    def test_air_intensity_has_vendor_default(self, directory, suffix):
        default_air = 65536 if suffix.lower() == ".his" else 139000
        actual = read_projections(directory / f"Proj_2{suffix}").view(0)
        expected = read_projections(directory, 62000).view(0) + np.log(default_air / 62000)
        np.testing.assert_allclose(actual, expected, atol=2e-3)

    def test_read_geometry_parses_vendor_xml(self, directory, suffix):
        trajectory = read_geometry(f"{directory}/scan.xml", str(directory))
        np.testing.assert_allclose(trajectory.table, VENDORS[suffix.lower()][2])


@pytest.mark.parametrize("suffix", VENDORS)
def test_read_geometry_accepts_rtk_xml(tmp_path, suffix):
    export_scan(tmp_path, suffix)
    write_trajectory(Trajectory.create_circular(np.arange(3.0)), tmp_path / "rtk.xml")
    assert read_geometry(tmp_path / "rtk.xml", tmp_path).degrees.tolist() == [0, 1, 2]


@pytest.mark.parametrize("text", [format_tags(Other=1), "not XML"])
@pytest.mark.parametrize("suffix", VENDORS)
def test_read_geometry_rejects_unrelated_file(tmp_path, suffix, text):
    export_scan(tmp_path, suffix)
    (tmp_path / "scan.xml").write_text(text)
    with pytest.raises(IgrtError, match="not the geometry"):
        read_geometry(tmp_path / "scan.xml", tmp_path)


def test_read_geometry_rejects_missing_file(tmp_path):
    export_scan(tmp_path, ".his")
    with pytest.raises(IgrtError, match="does not exist"):
        read_geometry(tmp_path / "missing.xml", tmp_path)


@pytest.mark.parametrize("stop", [-200, 30])
@pytest.mark.parametrize("suffix", VENDORS)
def test_truncated_projection_is_rejected(tmp_path, suffix, stop):
    export_scan(tmp_path, suffix)
    path = tmp_path / f"Proj_2{suffix}"
    path.write_bytes(path.read_bytes()[:stop])
    with pytest.raises(IgrtError, match=r"Proj_2\.... is damaged"):
        read_projections(tmp_path).view(1)


@pytest.mark.parametrize(("offset", "value"), [(16, 4), (28, 0)])
def test_xim_with_inconsistent_header_is_rejected(tmp_path, offset, value):
    content = bytearray(encode_xim(COUNTS[0], 0))
    content[offset] = value
    (tmp_path / "a.xim").write_bytes(content)
    with pytest.raises(IgrtError, match="is damaged"):
        read_projections(tmp_path)


def test_missing_rtk_error_names_install_command(tmp_path, monkeypatch):
    export_scan(tmp_path, ".his")
    monkeypatch.setitem(sys.modules, "itk", None)
    with pytest.raises(IgrtError, match="pip install itk-rtk"):
        read_projections(tmp_path)
