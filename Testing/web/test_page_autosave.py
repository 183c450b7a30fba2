"""Protection of contours against a killed server and a replaced input."""

from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect

from igrt.core.geometry import create_image_like
from igrt.core.origin import Origin
from igrt.core.structures import StructureSet
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import open_scan, write_volume
from support.browser import (
    CHROMIUM,
    click_button,
    download_file,
    draw_stroke,
    open_page,
    read_dice,
    run_server,
    select_tool,
    upload_files,
    wait_until_idle,
)
from support.dicom import TOMO, write_ct
from support.observers import create_small_patient

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
REJECTION_MESSAGES = {"labels": "is not a CT in HU", "slice": "only one slice"}


def write_inputs(directory):
    """Write the valid and invalid inputs, and return the valid ones by kind."""
    image, glands = create_small_patient()
    write_volume(image[:, :, :1], directory / "slice.nrrd")
    write_volume(create_image_like(glands[0].create_mask(image).astype(np.uint8), image), directory / "labels.nrrd")
    write_volume(image, directory / "plan.nrrd")
    write_contours(StructureSet(glands, image), directory / "plan.seg.nrrd")
    sitk.WriteTransform(sitk.TranslationTransform(3, (2, 0, 0)), directory / "shift.tfm")
    return {
        "mvct": write_ct(image, directory / "mvct", **TOMO),
        "planning": directory / "plan.nrrd",
        "contours": directory / "plan.seg.nrrd",
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Paint a gland, open a second MVCT, kill and restart the server under the open page, and discard everything."""
    directory = tmp_path_factory.mktemp("autosave")
    inputs = write_inputs(directory)
    run = SimpleNamespace(private_directory=directory / "private", loaded_counts={})
    with run_server(directory, IGRT_HOME=run.private_directory) as (process, url), open_page(url) as page:
        for name, message in REJECTION_MESSAGES.items():
            upload_files(page, "mvct", directory / f"{name}.nrrd")
            expect(page.locator("#status")).to_contain_text(message)
            run.loaded_counts[name] = page.locator(".done").count()

        for loaded_count, (kind, paths) in enumerate(inputs.items(), start=1):
            upload_files(page, kind, paths)
            expect(page.locator(".done")).to_have_count(loaded_count)
        upload_files(page, "registration", directory / "shift.tfm")
        expect(page.get_by_text("Loaded from a file")).to_be_visible()
        click_button(page, "Draw by hand")
        select_tool(page, "p", "paint")
        draw_stroke(page, (120, 0), (120, 20))
        run.dice = read_dice(page)

        upload_files(page, "planning", directory / "plan.nrrd")
        expect(page.get_by_role("button", name="Discard and open")).to_be_visible()
        run.replacement_question = page.inner_text("#status")
        click_button(page, "Cancel")
        upload_files(page, "mvct", directory / "plan.nrrd")
        expect(page.get_by_label("MVCT to show")).to_be_visible()
        run.second_dice = read_dice(page)
        expect(page.locator("#saved")).to_have_text("Saved")
        process.kill()
        process.wait()
        run.disconnection_notice = page.locator("#disconnected").inner_text()

        with run_server(directory, IGRT_HOME=run.private_directory):
            page.get_by_label("MVCT to show").select_option(index=0)
            run.restored_dice = read_dice(page)
            run.contours = read_contours(download_file(page, "RTSTRUCT", directory), open_scan(directory / "mvct"))
            click_button(page, "Discard all")
            click_button(page, "Delete")
            wait_until_idle(page)
            run.loaded_count = page.locator(".done").count()
    return run


@pytest.mark.parametrize("name", REJECTION_MESSAGES)
def test_upload_rejects_invalid_mvct(run, name):
    assert run.loaded_counts[name] == 0


def test_upload_asks_before_discarding_contours(run):
    assert "discards the planning contours" in run.replacement_question


def test_second_mvct_does_not_show_earlier_dice(run):
    assert run.second_dice == []


def test_page_of_killed_server_says_what_is_saved(run):
    assert "All your contours are saved." in run.disconnection_notice


def test_earlier_mvct_keeps_dice_after_restart(run):
    assert run.dice[0] > 0
    assert run.restored_dice == run.dice


def test_restored_contours_export_as_rtstruct(run):
    assert run.contours.structures[0].origin == Origin.DRAWN
    assert run.contours.structures[0].volume_cc > 0.2


def test_discard_clears_scene(run):
    assert run.loaded_count == 0


def test_discard_deletes_autosave(run):
    assert [path.name for path in run.private_directory.glob("autosave/*/*")] == [".lock"]
