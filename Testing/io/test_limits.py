"""Size limits. A small file that declares a huge volume is rejected from its header."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core import limits
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import read_volume
from support.dicom import write_ct
from support.shapes import create_block, create_small_ct, create_structure_set

NRRD = "NRRD0004\ntype: {}\ndimension: 3\nsizes: {}\nendian: little\nencoding: {}\n{}\n"
MHA = "NDims = 3\nDimSize = 1024 1024 500\nElementType = MET_FLOAT\nElementDataFile = {}\n"
SEGMENTS = "".join(f"Segment{n}_ID:={n}\nSegment{n}_LabelValue:=1\nSegment{n}_Layer:=0\n" for n in range(2000))
OVERSIZED_FILES = {
    "segments.seg.nrrd": (
        NRRD.format("uchar", "256 256 40", "gzip", SEGMENTS).encode() + gzip.compress(b"\1" * 256 * 256 * 40),
        "more than 255 segments",
    ),
    "doubles.nrrd": (NRRD.format("double", "1024 1024 500", "raw", "").encode(), "past the limit"),
    "raw.nrrd": (NRRD.format("float", "1024 1024 500", "raw", "").encode() + bytes(3_000_000), "truncated"),
    "gzip.nrrd": (NRRD.format("float", "1024 1024 500", "gzip", "").encode() + gzip.compress(b"0"), "truncated"),
    "local.mha": (MHA.format("LOCAL").encode(), "truncated"),
    "detached.mhd": (MHA.format("missing.raw").encode(), "truncated"),
}
MEASURE_PEAK_MEMORY = """
import re, sys
from pathlib import Path
from igrt.io.contour_files import read_contours
try:
    read_contours(Path(sys.argv[1]))
except Exception as error:
    print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1], error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_header_is_rejected_before_allocation(name, tmp_path):
    contents, cause = OVERSIZED_FILES[name]
    (tmp_path / name).write_bytes(contents)
    output = subprocess.check_output([sys.executable, "-c", MEASURE_PEAK_MEMORY, tmp_path / name], text=True)
    peak_kb, message = output.split(" ", 1)
    assert cause in message
    assert int(peak_kb) < 500_000


@pytest.mark.parametrize("spacing", [(0.00076, 0.00076, 0.003), (0.076, 0.076, 0.3), (760, 760, 3000)])
@pytest.mark.parametrize("name", ["a.nrrd", "dicom"])
def test_spacing_in_another_unit_is_rejected(spacing, name, tmp_path):
    image = create_small_ct(spacing=spacing)
    (write_ct if name == "dicom" else sitk.WriteImage)(image, tmp_path / name)
    with pytest.raises(IgrtError, match="spacing in millimetres"):
        read_volume(tmp_path / name)


def test_highly_compressed_volume_is_read(tmp_path):
    sitk.WriteImage(sitk.Image(512, 512, 100, sitk.sitkUInt8), tmp_path / "a.nrrd", True, 9)
    assert read_volume(tmp_path / "a.nrrd").GetSize() == (512, 512, 100)


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_detached_header_is_read(name, tmp_path):
    sitk.WriteImage(create_small_ct(), tmp_path / name)
    assert read_volume(tmp_path / name).GetSize() == create_small_ct().GetSize()


def test_total_size_of_structures_is_limited(tmp_path, monkeypatch):
    grid = create_small_ct()
    write_contours(
        create_structure_set(grid, create_block("a", grid, np.s_[:]), create_block("b", grid, np.s_[:])),
        tmp_path / "a.seg.nrrd",
    )
    monkeypatch.setattr(limits, "MAX_STRUCTURE_VOXELS", 1.5 * grid.GetNumberOfPixels())
    with pytest.raises(IgrtError, match="Export fewer structures"):
        read_contours(tmp_path / "a.seg.nrrd")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_out_of_memory_is_not_reported_as_damage(tmp_path):
    path = tmp_path / "a.nrrd"
    with path.open("wb") as file:
        file.write(NRRD.format("float", "1024 1024 500", "raw", "").encode())
        file.truncate(file.tell() + 1024 * 1024 * 500 * 4)  # sparse
    command = f'ulimit -v 1800000; "{sys.executable}" -m igrt register "{path}" "{path}" "{tmp_path}/a.tfm"'
    assert "not enough memory" in subprocess.run(["sh", "-c", command], capture_output=True, text=True).stderr
