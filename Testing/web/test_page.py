"""The five steps in Chromium, on an MVCT that is simulated from a real CT."""

import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from igrt.contours.comparison import compare
from igrt.contours.registration import register
from igrt.core.geometry import transform_points
from igrt.io.contour_files import read_contours
from igrt.io.volumes import read_volume, write_volume
from igrt.simulation.treatment import simulate_treatment_day
from support.browser import (
    CHROMIUM,
    click_button,
    download_file,
    draw_stroke,
    get_pixel_mm,
    open_page,
    read_dice,
    run_server,
    select_tool,
    upload_files,
)
from support.commands import read_csv

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
SLICE_COUNT = 21
SLICE_MM = 3


@pytest.fixture(scope="module")
def case(data):
    ct_path, labels_path = (data / f"parotid/openkbp/pt_25_{name}.nrrd" for name in ("ct", "labels"))
    contours = read_contours(labels_path, names={1: "Parotid_L", 2: "Parotid_R"})
    contours = replace(contours, structures=contours.structures[:2])
    day = simulate_treatment_day(read_volume(ct_path), contours, slices=SLICE_COUNT)
    return SimpleNamespace(
        ct_path=ct_path,
        labels_path=labels_path,
        planning_contours=contours,
        day=day,
        centre=np.array(day.mvct.TransformIndexToPhysicalPoint((256, 256, SLICE_COUNT // 2))),
        left_centroid=day.true_contours.structures[0].centroid,
    )


def load_case(page, case):
    page.click("#browse-mvct")
    click_button(page, "mvct.nrrd")
    expect(page.locator(".done")).to_have_count(1)
    for loaded_count, (kind, path) in enumerate((("planning", case.ct_path), ("contours", case.labels_path)), start=2):
        upload_files(page, kind, path)
        expect(page.locator(".done")).to_have_count(loaded_count)
    for label, side in ((1, "left"), (2, "right")):
        page.locator(".row", has_text=f"Label_{label}").get_by_text(f"{side} parotid").click()
        expect(page.get_by_text(f"Label_{label} is the")).to_be_hidden()


@pytest.fixture(scope="module")
def page(case, tmp_path_factory):
    """The page after the left gland is painted on three slices, and the right gland is drawn on the next."""
    directory = tmp_path_factory.mktemp("scans")
    write_volume(case.day.mvct, directory / "mvct.nrrd")
    with run_server(directory) as (_, url), open_page(url) as page:
        load_case(page, case)
        click_button(page, "Convert")
        expect(page.locator("#Yellow .title")).to_have_text("Converted MVCT")
        click_button(page, "Register")
        expect(page.get_by_text("Automatic.")).to_be_visible()
        click_button(page, "Draw by hand")
        assert read_dice(page) == [0, 0]

        x, y, _ = (case.left_centroid - case.centre) / get_pixel_mm(page)
        select_tool(page, "p", "paint")
        for slice_number in (12, 13, 14):
            draw_stroke(page, (x, y - 15), (x, y + 15))
            page.keyboard.press("ArrowUp")
            expect(page.locator("#Red .slice")).to_have_text(f"{slice_number} / {SLICE_COUNT}")
        page.keyboard.press("2")
        select_tool(page, "d", "draw")
        draw_stroke(page, (-x - 20, y - 20), (-x + 20, y - 20), (-x + 20, y + 20), (-x - 20, y + 20))
        yield page


@pytest.fixture(scope="module")
def dice(page):
    return read_dice(page)


@pytest.fixture(scope="module")
def contours(page, tmp_path_factory):
    return read_contours(download_file(page, "Segmentation", tmp_path_factory.mktemp("contours")))


def test_axial_view_shows_patient_left_on_the_right(page):
    expect(page.locator("#Red .right")).to_have_text("L")


def test_table_matches_engine_dice(page, case, contours, dice, tmp_path):
    converted = read_volume(download_file(page, "NRRD", tmp_path))
    transform = register(converted, case.day.planning).trusted()
    expected = [score.dice for score in compare(case.planning_contours, contours, transform).scores]
    assert min(dice) > 0
    assert dice == pytest.approx(expected, abs=1e-3)


def test_paint_marks_pointer_position(case, contours):
    assert contours.structures[0].centroid[:2] == pytest.approx(case.left_centroid[:2], abs=1.5)


def test_strokes_mark_only_displayed_slices(case, contours):
    left, right = contours.structures
    assert (len(left.voxels), len(right.voxels)) == (3, 1)
    assert transform_points(right.matrix, np.zeros(3))[2] == pytest.approx(case.centre[2] + 3 * SLICE_MM)


def test_draw_fills_polygon(page, contours):
    expected_cc = (40 * get_pixel_mm(page)) ** 2 * SLICE_MM / 1000
    assert contours.structures[1].volume_cc == pytest.approx(expected_cc, rel=0.12)


def test_undo_of_last_stroke_is_reversible(page, dice):
    page.keyboard.press("z")
    dice_after_undo = read_dice(page)
    page.keyboard.press("y")
    assert dice_after_undo == [dice[0], 0]
    assert read_dice(page) == dice


def test_switching_image_keeps_undo_history(page, dice):
    for title in ("Raw MVCT", "Converted MVCT"):
        page.get_by_label("Image to draw on").select_option(label=title)
    expect(page.locator("button.selected", has_text="Parotid")).to_contain_text("Parotid_R")
    page.keyboard.press("z")
    dice_after_undo = read_dice(page)
    page.keyboard.press("y")
    assert (dice_after_undo, read_dice(page)) == ([dice[0], 0], dice)


def test_undo_of_auto_contour_restores_drawing(page, dice):
    click_button(page, "Auto-contour")
    click_button(page, "Replace it")
    expect(page.locator(".origin").first).to_contain_text("segmented by")
    assert min(read_dice(page)) > max(dice)
    page.keyboard.press("z")
    assert read_dice(page) == dice
    expect(page.locator(".origin").first).to_contain_text("drawn")


def test_reload_keeps_contours(page, dice):
    page.reload()
    expect(page.locator(".dice")).to_have_text([f"{value:.3f}" for value in dice])


def test_csv_download_matches_table(page, dice, tmp_path):
    rows = read_csv(download_file(page, "CSV", tmp_path))
    assert [float(row["dice"]) for row in rows] == pytest.approx(dice, abs=1e-3)


def test_report_download_contains_dice(page, dice, tmp_path):
    assert f"{dice[0]:.3f}" in download_file(page, "Report", tmp_path).read_text(encoding="utf-8")


def test_dicom_download_contains_every_slice(page, tmp_path):
    with zipfile.ZipFile(download_file(page, "DICOM CT", tmp_path)) as archive:
        assert len(archive.namelist()) == 1 + SLICE_COUNT  # the directory is an entry too


def test_rtstruct_download_contains_scan_of_volume_file(page, dice, tmp_path):
    with zipfile.ZipFile(download_file(page, "RTSTRUCT", tmp_path)) as archive:
        assert sum(name.endswith(".dcm") for name in archive.namelist()) == 1 + SLICE_COUNT
