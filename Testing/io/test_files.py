import pytest

from igrt.errors import IgrtError
from igrt.io.files import stage_directory, stage_file, write_text


def test_stage_file_rolls_back_failed_write(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(IgrtError, match="No space left"), stage_file(path, overwrite=True) as staging_path:
        staging_path.write_text("partial")
        raise OSError(28, "No space left on device")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_stage_directory_rolls_back_failed_rename(tmp_path):
    directory = tmp_path / "a"
    directory.mkdir()
    (directory / "1.txt").write_text("old")
    with pytest.raises(IgrtError, match="Cannot write"), stage_directory(directory, True, "*.txt") as staging_directory:
        staging_directory.rmdir()
    assert list(tmp_path.iterdir()) == [directory]
    assert (directory / "1.txt").read_text() == "old"


def test_stage_file_rejects_concurrent_write(tmp_path):
    with pytest.raises(IgrtError, match="Another process"), stage_file(tmp_path / "a.txt", False) as staging_path:
        staging_path.write_text("slower")
        write_text("faster", tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text() == "faster"


def test_stage_directory_rejects_concurrent_write(tmp_path):
    with pytest.raises(IgrtError, match="Cannot write"), stage_directory(tmp_path / "a", False) as staging_directory:
        (staging_directory / "slower.txt").touch()
        write_text("", tmp_path / "a/faster.txt")
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["faster.txt"]
