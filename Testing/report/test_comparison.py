import hashlib

from igrt.core.structures import StructureSet
from igrt.io.contour_files import write_contours
from igrt.io.volumes import write_volume
from support.commands import run_command
from support.observers import create_small_patient


def test_report_shows_overlays_of_named_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, glands = create_small_patient()
    write_volume(image, "scan.nrrd")
    write_contours(StructureSet(glands, image), "a.seg.nrrd")
    run_command("compare a.seg.nrrd a.seg.nrrd --image scan.nrrd --report report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == len(glands)
    assert hashlib.sha256((tmp_path / "a.seg.nrrd").read_bytes()).hexdigest()[:12] in page
