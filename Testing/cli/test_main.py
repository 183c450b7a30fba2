"""Each failure gives a one-line message and a non-zero exit code, and leaves no file."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from igrt.core.geometry import create_image_like, get_grid
from igrt.core.hounsfield import AIR_HU
from igrt.core.structures import StructureSet
from igrt.io.contour_files import write_contours
from igrt.io.volumes import write_volume
from igrt.models.file import BUNDLED_GENERATOR
from support.dicom import TOMO, write_ct
from support.observers import create_small_patient
from support.shapes import get_array
from support.waiting import wait_until


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    image, glands = create_small_patient()
    write_volume(image, directory / "good.nrrd")
    write_contours(StructureSet(glands, get_grid(image)), directory / "glands.seg.nrrd")
    write_volume(
        create_image_like(np.where(get_array(image) > 0, np.nan, AIR_HU).astype(np.float32), image),
        directory / "nan.nrrd",
    )
    (directory / "huge.nrrd").write_bytes(
        (directory / "good.nrrd").read_bytes().replace(b"90 60 16", b"90000 60000 16000")
    )
    (directory / "broken.safetensors").write_bytes(BUNDLED_GENERATOR.read_bytes()[:100_000])
    write_ct(image, directory / "dicom", **TOMO)
    shutil.copytree(directory / "dicom", directory / "truncated")
    truncated_path = min((directory / "truncated").iterdir())
    truncated_path.write_bytes(truncated_path.read_bytes()[:-500])
    (directory / "empty").mkdir()
    return directory


def start_command(command, inputs, output_directory, **options):
    arguments = command.format(output=output_directory).split()
    environment = os.environ | {"TMPDIR": str(output_directory), "TORCHINDUCTOR_CACHE_DIR": str(inputs / "cache")}
    environment["PYTHONDONTWRITEBYTECODE"] = "1"  # a file size limit would truncate the cached modules
    return subprocess.Popen(
        [sys.executable, "-m", "igrt", *arguments],
        cwd=inputs,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def assert_clean_failure(process, output_directory, cause):
    lines = [line for line in process.communicate()[1].splitlines() if "%" not in line[:5]]
    assert process.returncode > 0, lines
    assert len(lines) == 1 and cause in lines[0], lines
    assert list(output_directory.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("convert truncated {output}/a", "damaged or incomplete"),
        ("convert empty {output}/a.nrrd", "holds no DICOM"),
        ("register nan.nrrd good.nrrd {output}/a.tfm", "NaN"),
        ("convert huge.nrrd {output}/a.nrrd", "past the limit"),
        ("convert good.nrrd {output}/a.nrrd --model broken.safetensors", "damaged"),
        ("contours glands.seg.nrrd good.nrrd/a.nrrd", "Cannot write"),
        ("study create empty {output}/s --observer A", "0 cases"),
        ("study report empty {output}/r", "no study.json"),
        ("stats good.nrrd --control A", "not UTF-8"),
        ("serve good.nrrd", "not a directory"),
        ("simulate mvct good.nrrd {output}/a.nrrd --truth {output}/a.nrrd --overwrite", "ground truth would replace"),
        ("simulate mvct good.nrrd {output}/a --slices 1 --truth good.nrrd/a.nrrd", "Cannot write"),
    ],
)
def test_bad_input_fails_cleanly(command, cause, inputs, tmp_path):
    assert_clean_failure(start_command(command, inputs, tmp_path), tmp_path, cause)


@pytest.mark.parametrize(
    "command",
    [
        *(f"convert dicom {{output}}/a{suffix} --method nlm" for suffix in ("", ".nrrd", ".mha", ".nii", ".nii.gz")),
        "contours glands.seg.nrrd {output}/a.seg.nrrd",
        "contours glands.seg.nrrd {output}/a.mha",
        "contours glands.seg.nrrd {output}/a.dcm --image dicom",
        "interpolate good.nrrd {output}/a.tif --method linear",
    ],
)
def test_full_disk_fails_cleanly(command, inputs, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    assert_clean_failure(start_command(command, inputs, tmp_path, preexec_fn=limit_file_size), tmp_path, "free space")


def test_demo_leaves_no_file_on_full_disk(inputs, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))  # large enough for the first file only

    assert_clean_failure(
        start_command("demo {output}", inputs, tmp_path, preexec_fn=limit_file_size), tmp_path, "free space"
    )


@pytest.mark.parametrize(
    "command",
    [
        "convert dicom {output}/a",
        "register good.nrrd dicom {output}/new/a.tfm",
        "train generator {output}/a.safetensors --mvct dicom --kvct empty",
        "interpolate good.nrrd {output}/a.mha --method linear",
        "demo {output}",
    ],
)
def test_read_only_directory_is_rejected_before_processing(command, inputs, tmp_path):
    def drop_permission_override():
        ctypes.CDLL(None).prctl(24, 1)  # as root, drop CAP_DAC_OVERRIDE

    tmp_path.chmod(0o555)
    process = start_command(command, inputs, tmp_path, preexec_fn=drop_permission_override)
    assert "read-only" in process.stderr.readline()
    assert process.communicate()[1] == ""
    assert process.returncode > 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_write_fails_cleanly(signal_number, inputs, tmp_path):
    process = start_command("interpolate good.nrrd {output}/a.mha --method registration", inputs, tmp_path)
    process.stderr.readline()
    process.send_signal(signal_number)
    assert_clean_failure(process, tmp_path, "Stopped")


def test_kill_during_write_leaves_no_file(inputs, tmp_path):
    with start_command("interpolate good.nrrd {output}/a.mha --method registration", inputs, tmp_path) as process:
        process.stderr.readline()
        assert list(tmp_path.glob(".igrt-*/a.mha"))
        process.kill()
    wait_until(lambda: not list(tmp_path.iterdir()))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="this Python can serve")
def test_serve_names_supported_python(inputs, tmp_path):
    assert_clean_failure(start_command("serve empty", inputs, tmp_path), tmp_path, "needs Python 3.12 or 3.13")
