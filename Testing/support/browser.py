"""``igrt serve`` in a child process, and its page in Chromium."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
TIMEOUT_MS = 120_000
FIELD_OF_VIEW_MM = (260, 240)
"""The minimum width and height that a view shows until the user zooms."""

_HAS_FRAME_OF_VIEW_SHAPE = """(name) => {
  const view = document.getElementById(name), frame = view?.querySelector("img");
  return frame && Math.abs(frame.naturalWidth / frame.naturalHeight - view.clientWidth / view.clientHeight) < 0.01;
}"""

_DELAY_WEBSOCKETS = """(delayMs) => {
  window.WebSocket = class extends WebSocket {
    send(data) { setTimeout(() => super.send(data), delayMs); }
    set onmessage(handler) { super.onmessage = (event) => setTimeout(handler, delayMs, event); }
  };
}"""

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def run_server(directory, *options, **environment_variables):
    """Yield the server's process and the URL that it printed."""
    command = [sys.executable, "-m", "igrt", "serve", str(directory), "--no-browser", *options]
    environment = os.environ | {name: str(value) for name, value in environment_variables.items()}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, f"igrt serve exited with code {process.wait()}; see the captured stderr"
            yield process, url
        finally:
            process.terminate()


@contextmanager
def open_page(url, latency_ms=0):
    """Yield the page at ``url``. Fail if it raises a JavaScript error or sends a request to another origin."""
    allowed_prefixes = (f"http://{urlsplit(url).netloc}/", "blob:", "data:")
    errors = []

    def check_request(request):
        if not request.url.startswith(allowed_prefixes):
            errors.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-sandbox", "--disable-gpu"])
        context = browser.new_context(viewport={"width": 1440, "height": 900})
        context.set_default_timeout(TIMEOUT_MS)
        if latency_ms:
            context.add_init_script(f"({_DELAY_WEBSOCKETS})({latency_ms / 2})")
        page = context.new_page()
        # When a server stops, trame rejects a promise with a plain object.
        page.on("pageerror", lambda error: error.message == "Object" or errors.append(error))
        page.on("request", check_request)
        page.goto(url)
        page.locator("main").wait_for()
        yield page
        assert errors == [], errors


def wait_until_idle(page):
    """Wait until the server has handled every action, no job is running, and the Dice table is up to date."""
    page.evaluate("igrt.flushActions()")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def wait_for_resize(page, view):
    """Wait for a frame with the view's aspect ratio. The server resizes a view some time after a layout change."""
    page.wait_for_function(_HAS_FRAME_OF_VIEW_SHAPE, arg=view)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def get_pixel_mm(page, view="Red"):
    box = page.locator(f"#{view}").bounding_box()
    return max(FIELD_OF_VIEW_MM[0] / box["width"], FIELD_OF_VIEW_MM[1] / box["height"])


def get_page_points(page, points, view="Red"):
    box = page.locator(f"#{view}").bounding_box()
    return [(box["x"] + box["width"] / 2 + x, box["y"] + box["height"] / 2 + y) for x, y in points]


def draw_stroke(page, *points, view="Red", button="left", waits_for_resize=True):
    """Drag the mouse through ``points``, which are (right, down) in pixels from the centre of ``view``."""
    if waits_for_resize:
        wait_for_resize(page, view)
    start, *remaining = get_page_points(page, points, view)
    page.mouse.move(*start)
    page.mouse.down(button=button)
    for point in remaining:
        page.mouse.move(*point)
    page.mouse.up(button=button)


def select_tool(page, key, tool):
    page.keyboard.press(key)
    expect(page.locator(f"#{tool}.selected")).to_be_visible()


def read_dice(page):
    wait_until_idle(page)
    return [float(text) for text in page.locator(".dice").all_inner_texts()]


def upload_files(page, kind, paths):
    wait_until_idle(page)
    page.set_input_files(f"#upload-{kind}", paths)


def download_file(page, label, output_directory):
    with page.expect_download() as download:
        click_button(page, f"↓ {label}")
    path = output_directory / download.value.suggested_filename
    download.value.save_as(path)
    return path
