import zipfile

import pytest

from igrt.errors import IgrtError
from igrt.io import archives


@pytest.fixture
def archive_path(tmp_path):
    with zipfile.ZipFile(tmp_path / "scan.ZIP", "w") as archive:
        archive.writestr("../series/1.dcm", "x" * 100)
    return tmp_path / "scan.ZIP"


def test_members_stay_in_output_directory(archive_path, tmp_path):
    archives.extract_archive(archive_path, tmp_path / "output")
    assert list(tmp_path.rglob("*.dcm")) == [tmp_path / "output/series/1.dcm"]


def test_oversized_archive_is_rejected(archive_path, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 99)
    with pytest.raises(IgrtError, match="contains more than"):
        archives.extract_archive(archive_path, tmp_path / "output")


def test_truncated_archive_is_rejected(archive_path, tmp_path):
    archive_path.write_bytes(archive_path.read_bytes()[:60])
    with pytest.raises(IgrtError, match="damaged"):
        archives.extract_archive(archive_path, tmp_path / "output")
