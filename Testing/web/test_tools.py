"""The tools with real mouse events and 100 ms of added latency, on an MVCT and on a rotated planning CT."""

import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect

from igrt.core.geometry import get_index_to_physical, set_geometry, transform_points
from igrt.core.structures import StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.transforms import read_transform
from igrt.io.volumes import write_volume
from support.browser import (
    CHROMIUM,
    click_button,
    download_file,
    draw_stroke,
    get_page_points,
    get_pixel_mm,
    open_page,
    read_dice,
    run_server,
    upload_files,
    wait_for_resize,
    wait_until_idle,
)
from support.dicom import TOMO, write_ct
from support.observers import create_small_patient
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
MVCT = sitk.Expand(create_small_patient()[0], (2, 2, 1))  # 1 x 1 x 3 mm
GLANDS = create_small_patient()[1]
CENTRE = np.array(MVCT.TransformIndexToPhysicalPoint([count // 2 for count in MVCT.GetSize()]))
TRANSFORM = sitk.Euler3DTransform((30, -20, 100), 0.04, -0.03, 0.1, (25, -15, 9))
SQUARE = np.array([(-30, -30), (30, -30), (30, 30), (-30, 30)])
READ_ROW = """() => {
  const frame = document.querySelector("#Red img"), { naturalWidth: width, naturalHeight: height } = frame;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(frame, 0, 0);
  return [...context.getImageData(0, height >> 1, width, 1).data];
}"""


def write_inputs(directory):
    matrix = get_transform_matrix(TRANSFORM)
    planning = set_geometry(sitk.Image(MVCT), matrix @ get_index_to_physical(MVCT))
    write_volume(planning, directory / "planning.nrrd")
    reference = StructureSet([gland.apply_matrix(matrix) for gland in GLANDS], planning).resample_to_grid(planning)
    write_contours(reference, directory / "plan.seg.nrrd")
    sitk.WriteTransform(TRANSFORM, directory / "registration.tfm")
    with zipfile.ZipFile(directory / "mvct.zip", "w") as archive:
        values = TOMO | {"PatientName": "<b>Doe^Jane", "AcquisitionDate": "20260302"}
        for path in write_ct(MVCT, directory / "mvct", **values):
            archive.write(path, f"export/{path.name}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tools")
    write_inputs(directory)
    with run_server(directory) as (_, url), open_page(url, latency_ms=100) as page:
        inputs = {"mvct": "mvct.zip", "planning": "planning.nrrd", "contours": "plan.seg.nrrd"}
        for loaded_count, (kind, name) in enumerate(inputs.items(), start=1):
            upload_files(page, kind, directory / name)
            expect(page.locator(".done")).to_have_count(loaded_count)
        upload_files(page, "registration", directory / "registration.tfm")
        expect(page.locator("#Red .title")).to_contain_text(" and ")
        yield SimpleNamespace(page=page, url=url, directory=directory)


@pytest.fixture
def page(server):
    """The page with empty contours, the Draw tool and the left gland. The test's edits are undone."""
    page = server.page
    click_button(page, "Draw by hand")
    page.keyboard.press("1")
    wait_until_idle(page)
    yield page
    page.evaluate("for (let count = 0; count < 9; count++) igrt.sendAction('undo')")


@pytest.fixture
def read_glands(page, tmp_path):
    return lambda label="Segmentation": read_contours(download_file(page, label, tmp_path)).structures


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def wait_for_row(page, predicate):
    """Wait until the RGB pixels of the axial frame's middle row satisfy ``predicate``."""
    wait_until(
        lambda: predicate(np.reshape(page.evaluate(READ_ROW), (-1, 4))[:, :3]), lambda: page.wait_for_timeout(30)
    )


def count_coloured(row):
    return np.count_nonzero(np.ptp(row, axis=1) > 20)


def get_square_cc(page, slice_mm=3, view="Red"):
    return (60 * get_pixel_mm(page, view)) ** 2 * slice_mm / 1000


def test_page_shows_patient_of_archive(page):
    expect(page.locator("#patient")).to_contain_text("<b>Doe, Jane")
    expect(page.locator("#source-mvct")).to_contain_text("2026-03-02")
    expect(page.locator("#source-planning")).to_have_text("planning.nrrd")


def test_view_keeps_field_of_view_after_layout_change(page):
    wait_for_resize(page, "Red")
    width_mm = page.locator("#Red").bounding_box()["width"] * get_pixel_mm(page)
    wait_for_row(page, lambda row: abs((row[:, 0] > 40).mean() * width_mm - 160) < 5)


def test_strokes_directly_after_keys_reach_their_glands(page, read_glands):
    press_keys(page, "p", "2")
    draw_stroke(page, (-120, -40), (-120, 40))
    press_keys(page, "1", "ArrowUp", "d")
    draw_stroke(page, *(SQUARE + np.array([100, 0])))
    press_keys(page, "ArrowDown")
    left, right = read_glands()
    pixel_mm = get_pixel_mm(page)
    assert left.centroid - CENTRE == pytest.approx([100 * pixel_mm, 0, 3], abs=0.6)
    assert right.centroid - CENTRE == pytest.approx([-120 * pixel_mm, 0, 0], abs=0.6)
    assert left.volume_cc == pytest.approx(get_square_cc(page), rel=0.1)


def test_erase_removes_stroke(page, read_glands):
    draw_stroke(page, *SQUARE)
    press_keys(page, "e")
    draw_stroke(page, (0, -50), (0, 50))
    expected_ratio = 1 - 8 / (60 * get_pixel_mm(page))
    assert read_glands()[0].volume_cc == pytest.approx(get_square_cc(page) * expected_ratio, rel=0.15)


def test_draw_fills_one_coronal_slice(page, read_glands):
    draw_stroke(page, *SQUARE * (1, 0.5), view="Green")
    assert read_glands()[0].volume_cc == pytest.approx(get_square_cc(page, 0.5, "Green"), rel=0.15)


@pytest.mark.parametrize("last_click", [0, -1])
def test_clicks_draw_outline(page, read_glands, last_click):
    for point in get_page_points(page, [*SQUARE, SQUARE[last_click]]):
        page.mouse.click(*point)
    assert read_glands()[0].volume_cc == pytest.approx(get_square_cc(page), rel=0.1)


def test_fill_joins_copied_slice(page, read_glands):
    draw_stroke(page, *SQUARE)
    press_keys(page, *["ArrowUp"] * 4, "c", "f", "s", *["ArrowDown"] * 4)
    assert read_glands()[0].volume_cc == pytest.approx(5 * get_square_cc(page), rel=0.1)


def test_swap_exchanges_glands(page):
    draw_stroke(page, *(SQUARE - np.array([50 / get_pixel_mm(page), 0])))
    assert read_dice(page) == [0, 0]
    click_button(page, "Swap L and R")
    assert read_dice(page)[1] > 0.1


def test_held_key_hides_contours(page):
    draw_stroke(page, *SQUARE)
    wait_for_row(page, lambda row: count_coloured(row) > 30)
    page.keyboard.down("h")
    wait_for_row(page, lambda row: count_coloured(row) == 0)
    page.keyboard.up("h")
    wait_for_row(page, lambda row: count_coloured(row) > 30)


def test_reference_is_shown_only_on_request(page):
    wait_for_row(page, lambda row: count_coloured(row) == 0)
    press_keys(page, "r")
    expect(page.locator(".legend")).to_contain_text("Reference")
    wait_for_row(page, lambda row: count_coloured(row) >= 4)
    press_keys(page, "r")


def test_drag_changes_window(page):
    press_keys(page, "w")
    draw_stroke(page, (0, 0), (50, 0), (100, 0))
    expect(page.locator("#window-values")).to_have_text("W 895 L 0")
    click_button(page, "Fusion")
    wait_until_idle(page)
    expect(page.locator("#window-values")).to_have_text("W 895 L 0")
    page.get_by_label("Window preset").select_option("Soft tissue")
    expect(page.locator("#window-values")).to_have_text("W 600 L 0")


def test_reference_editing_follows_registration(page, read_glands):
    before = read_glands("Reference Segmentation")[0]
    click_button(page, "Edit…")
    click_button(page, "Edit the reference")
    expect(page.locator(".banner")).to_contain_text("editing the reference")
    press_keys(page, "d")
    draw_stroke(page, *SQUARE)
    after = read_glands("Reference Segmentation")[0]
    expect(page.locator(".origin").first).to_contain_text("the reference was edited")
    added_cc = after.volume_cc - before.volume_cc
    added_centroid = (after.centroid * after.volume_cc - before.centroid * before.volume_cc) / added_cc
    expected_centroid = transform_points(get_transform_matrix(TRANSFORM), CENTRE)
    assert added_cc == pytest.approx(get_square_cc(page), rel=0.1)
    assert added_centroid == pytest.approx(expected_centroid, abs=1)
    press_keys(page, "z")
    click_button(page, "Finish editing")
    expect(page.locator(".origin").first).not_to_contain_text("the reference was edited")


def test_drag_moves_plan(page, server, tmp_path):
    page.get_by_text("Correct the registration").click()
    click_button(page, "Checkerboard")
    expect(page.locator(".legend")).to_contain_text("squares")
    click_button(page, "Drag the plan")
    draw_stroke(page, (0, 0), (15, 0), (30, 0))
    wait_until_idle(page)
    field = page.get_by_label("Superior mm")
    field.fill(str(float(field.input_value()) + 2))
    field.blur()
    transform = read_transform(download_file(page, "ITK transform", tmp_path))
    moved_centre = transform.GetInverse().TransformPoint(TRANSFORM.TransformPoint(CENTRE))
    assert moved_centre - CENTRE == pytest.approx([30 * get_pixel_mm(page), 0, 2], abs=0.2)
    upload_files(page, "registration", server.directory / "registration.tfm")
    expect(page.get_by_text("Loaded from a file")).to_be_visible()


def test_error_omits_server_path(page, server):
    (server.directory / "empty").mkdir()
    page.evaluate("igrt.sendAction('open_input', 'patient', 'empty')")
    expect(page.locator("#status")).to_contain_text("empty holds no DICOM")
    assert str(server.directory) not in page.inner_text("#status")
    draw_stroke(page, *SQUARE)
    expect(page.locator("#status.error")).to_be_hidden()


def test_reload_with_held_button_leaves_no_trail(page, read_glands):
    press_keys(page, "p")
    start, end = get_page_points(page, [(-150, 0), (150, 0)])
    page.mouse.move(*start)
    page.mouse.down()
    page.reload()
    page.mouse.up()
    wait_for_resize(page, "Red")
    page.mouse.move(*end, steps=3)
    page.mouse.click(*end)
    assert read_glands()[0].volume_cc == pytest.approx(np.pi * 4**2 * 3 / 1000, rel=0.15)


def test_second_window_does_not_distort_outline(page, server, read_glands):
    other = page.context.new_page()
    other.set_viewport_size({"width": 1700, "height": 600})
    other.goto(server.url)
    wait_for_resize(other, "Red")
    wait_until_idle(page)
    page.wait_for_function(
        "document.querySelector('#Red img').naturalHeight < document.querySelector('#Red img').naturalWidth"
    )
    draw_stroke(page, *SQUARE * 2, waits_for_resize=False)
    other.close()
    _, row_count, column_count = read_glands()[0].voxels.shape
    assert row_count == pytest.approx(column_count, abs=1)
    page.reload()
    wait_for_resize(page, "Red")


def test_dice_is_in_view_on_small_screen(page):
    page.set_viewport_size({"width": 1366, "height": 650})
    expect(page.locator(".dice").last).to_be_in_viewport(ratio=1)


def test_right_drag_zooms_while_drawing(page, read_glands):
    draw_stroke(page, (0, 58), (0, 0), (0, -58), button="right")
    wait_until_idle(page)
    draw_stroke(page, *SQUARE * 2)
    assert read_glands()[0].volume_cc == pytest.approx(get_square_cc(page), rel=0.12)
