import pytest

from igrt.errors import IgrtError
from igrt.io.volumes import write_volume
from igrt.web.files import FileAccess
from support.observers import create_small_patient


@pytest.fixture(scope="module")
def served_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files") / "served"
    external_path = directory.parent / "outside.nrrd"
    for path in (external_path, directory / "a.nrrd", directory / "a.mha"):
        write_volume(create_small_patient()[0], path)
    (directory / "patient").mkdir()
    (directory / "patient/link.nrrd").symlink_to(external_path)
    (directory / "b.nrrd").write_text("NRRD0004\ntype: short\ndata file: ../outside.nrrd\n\n")
    (directory / "b.mha").write_text("NDims = 3\nElementDataFile = ../outside.nrrd\nElementDataFile = LOCAL\n")
    return directory


@pytest.fixture
def files(served_directory, tmp_path):
    return FileAccess(served_directory, tmp_path)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_resolve_path_accepts_self_contained_image(files, served_directory, name):
    assert files.resolve_path(name) == served_directory / name


@pytest.mark.parametrize("path", ["../outside.nrrd", "{parent}/outside.nrrd", "patient/link.nrrd", "patient"])
def test_resolve_path_rejects_external_file(files, served_directory, path):
    with pytest.raises(IgrtError, match="outside the served directory"):
        files.resolve_path(path.format(parent=served_directory.parent))


@pytest.mark.parametrize("name", ["b.nrrd", "b.mha"])
def test_resolve_path_rejects_detached_header(files, name):
    with pytest.raises(IgrtError, match="header without voxel data"):
        files.resolve_path(name)


def test_list_directory_rejects_parent(files):
    with pytest.raises(IgrtError, match="outside the served directory"):
        files.list_directory("..")
