"""An observer's blinded session in Chromium."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from igrt.core.structures import StructureSet
from igrt.io.contour_files import write_contours
from igrt.study.readings import Readings
from support.browser import (
    CHROMIUM,
    click_button,
    draw_stroke,
    open_page,
    run_server,
    select_tool,
    wait_for_resize,
    wait_until_idle,
)
from support.observers import create_small_patient, create_test_study

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
IMAGE, GLANDS = create_small_patient()
CONDITIONS = ["MVCT", "Planning CT"]


def read_status(page):
    wait_until_idle(page)
    return page.inner_text("#status")


@pytest.fixture(scope="module")
def killed_session(tmp_path_factory):
    """Paint Parotid_L on the wrong side, and kill the server."""
    study = create_test_study(tmp_path_factory.mktemp("session") / "study", {"Smith": IMAGE}, CONDITIONS, ["Ann", "Bo"])
    session = SimpleNamespace(readings=Readings(study, "Bo"))
    with run_server(study.directory, "--observer", "Bo") as (process, url), open_page(url) as page:
        expect(page.get_by_text("Bo: reading 1 of 2")).to_be_visible()
        session.page_content = page.inner_text("body") + str(page.evaluate("trame.state.get('ui')"))
        page.evaluate("igrt.sendAction('show_file_dialog', 'mvct')")
        session.file_dialog_status = read_status(page)
        session.is_download_allowed = page.request.post(url.replace("/?", "/download/dice.csv?")).ok
        select_tool(page, "p", "paint")
        draw_stroke(page, (-120, 0), (-120, 20))
        expect(page.locator("#saved")).to_have_text("Saved")
        process.kill()
    return session


@pytest.fixture(scope="module")
def resumed_session(killed_session):
    """On the study's server, submit a reading, paint in the next, and terminate it before the autosave."""
    readings = killed_session.readings
    session = SimpleNamespace(readings=readings)
    with run_server(readings.study.directory) as (process, first_line):
        session.links = dict(line.strip().split(": ") for line in (first_line, process.stdout.readline()))
        continue_session(session)
    return session


def continue_session(session):
    with open_page(session.links["Bo"]) as page:
        wait_for_resize(page, "Red")
        session.first_plane = page.evaluate("trame.state.get('ui').views.Red.plane.size")
        other_path, own_query = session.links["Ann"].split("?")[0], session.links["Bo"].split("?")[1]
        session.is_other_observer_allowed = page.request.get(f"{other_path}?{own_query}").ok
        click_button(page, "Submit and continue")
        session.submission_question = read_status(page)
        click_button(page, "Submit anyway")
        expect(page.get_by_text("Bo: reading 2 of 2")).to_be_visible()
        select_tool(page, "p", "paint")
        draw_stroke(page, (120, 0), (120, 20))
        page.evaluate("igrt.flushActions()")
        session.second_plane = page.evaluate("trame.state.get('ui').views.Red.plane.size")


@pytest.fixture(scope="module")
def correction_session(tmp_path_factory):
    """Correct the starting contours of the first reading, and press the submit button twice."""
    study = create_test_study(tmp_path_factory.mktemp("correction") / "study", {"A": IMAGE}, CONDITIONS, ["Ann"])
    readings = Readings(study, "Ann")
    for code in readings.order:
        write_contours(StructureSet(GLANDS, IMAGE), study.get_start_contours_path(code))
    session = SimpleNamespace(readings=readings)
    with run_server(study.directory, "--observer", "Ann") as (_, url), open_page(url) as page:
        command = [sys.executable, "-m", "igrt", "serve", study.directory, "--observer", "Ann", "--no-browser"]
        session.second_server_error = subprocess.run(command, capture_output=True, text=True, timeout=120).stderr

        select_tool(page, "p", "paint")
        wait_for_resize(page, "Red")
        box = page.locator("#Red").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 + 60, box["y"] + box["height"] / 2)
        page.mouse.down()
        session.indicator_during_stroke = page.inner_text("#saved")
        page.mouse.up()
        expect(page.locator("#saved")).to_have_text("Saved")
        session.draft, _ = readings.load_draft(readings.order[0])

        click_button(page, "Submit and continue")
        expect(page.get_by_text("reading 2 of 2")).to_be_visible()
        click_button(page, "Submit and continue")
        session.submission_question = read_status(page)
        session.default_answer = page.inner_text("footer .primary")
        session.submitted_codes = readings.get_submitted_codes()
        click_button(page, "Submit anyway")
        session.outcome = page.locator("#outcome h1").inner_text()
    return session


def test_session_hides_identifying_text(killed_session):
    for text in ("Smith", "MVCT", "Planning", *killed_session.readings.order):
        assert text not in killed_session.page_content


def test_session_rejects_file_dialog(killed_session):
    assert "is not available" in killed_session.file_dialog_status


def test_session_rejects_download(killed_session):
    assert not killed_session.is_download_allowed


def test_submission_warns_on_implausible_contours(resumed_session):
    assert "Parotid_L is drawn on the patient's right. Parotid_R is empty." in resumed_session.submission_question


def test_draft_survives_killed_server(resumed_session):
    readings = resumed_session.readings
    assert readings.read_contours(readings.order[0]).structures[0].volume_cc > 0.2


def test_terminated_server_saves_draft(resumed_session):
    readings = resumed_session.readings
    structures, _ = readings.load_draft(readings.order[1])
    assert structures[0].centroid[0] > 60


def test_second_server_for_observer_is_refused(correction_session):
    assert "already has a session open" in correction_session.second_server_error


def test_indicator_shows_saving_during_stroke(correction_session):
    assert correction_session.indicator_during_stroke == "Saving…"


def test_indicator_shows_saved_only_after_write(correction_session):
    assert correction_session.draft[0].volume_cc > GLANDS[0].volume_cc


def test_repeated_submission_does_not_lock_next_reading(correction_session):
    readings = correction_session.readings
    assert "You have not changed the starting contours" in correction_session.submission_question
    assert correction_session.submitted_codes == readings.order[:1]


def test_default_answer_keeps_reading_open(correction_session):
    assert correction_session.default_answer == "Keep editing"


def test_last_submission_shows_outcome(correction_session):
    assert "submitted every reading" in correction_session.outcome


def test_link_does_not_open_other_observer(resumed_session):
    assert not resumed_session.is_other_observer_allowed


def test_readings_have_same_field_of_view(resumed_session):
    assert resumed_session.first_plane == pytest.approx(resumed_session.second_plane, rel=0.01)


def test_links_survive_restart(resumed_session):
    with run_server(resumed_session.readings.study.directory) as (_, first_line):
        assert first_line == f"Ann: {resumed_session.links['Ann']}"
