import shutil

import pytest

from igrt.core.geometry import create_image_like
from igrt.pipelines.sweep import select_subset
from igrt.training.datasets.site_scans import count_slices, read_site_scans
from support.dicom import TOMO, write_ct
from support.shapes import get_array


@pytest.fixture(scope="module")
def scans(day, patient, tmp_path_factory):
    """The MVCTs and kVCTs in one directory with two patients. The second has only an MVCT, with metal in one slice."""
    directory = tmp_path_factory.mktemp("exports")
    shutil.copytree(patient, directory / "a")
    mvct = day.mvct[:, :, 10:16]
    voxels = get_array(mvct)
    voxels[2, 250, 250] = 4000
    write_ct(create_image_like(voxels, mvct), directory / "b", PatientID="another", **TOMO)
    return read_site_scans(directory, directory, (slice(1, 20), slice(30, 40)))


def test_read_site_scans_splits_by_patient(scans):
    mv, _ = scans
    assert sorted(map(count_slices, (mv.training, mv.validation))) == [4, 19]
    assert not {block.patient for block in mv.training} & {block.patient for block in mv.validation}


def test_read_site_scans_splits_single_patient_by_slice(scans):
    _, kv = scans
    assert (count_slices(kv.training), count_slices(kv.validation)) == (8, 2)


def test_read_site_scans_reports_metal_slices(scans):
    mv, _ = scans
    assert "1 slices with metal" in " ".join(mv.notes)


def test_select_subset_returns_nested_subsets(scans):
    mv, _ = scans
    small, large = ([block.hu.tobytes() for block in select_subset(mv.blocks, size, 1)] for size in (12, 20))
    assert small == large[:12]
    assert len(set(large)) == 20
