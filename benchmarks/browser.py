"""Latency from a mouse event to the updated view in Chromium, with the server and the browser on one machine.

Run: python benchmarks/browser.py [SCREENSHOT.png]
"""

import sys
import tempfile
from functools import partial

import common  # noqa: F401 (adds Testing to sys.path)
import numpy as np
from playwright.sync_api import expect

from support.browser import click_button, draw_stroke, open_page, run_server, select_tool

# Sets window.latency to the milliseconds from an event to the first frame that shows its effect.
LATENCY_SCRIPT = """([type, x, y, size]) => {
  const view = document.querySelector("#Red"), canvas = new OffscreenCanvas(size, size).getContext("2d");
  const getPixels = (image) => {
    const { width, height } = view.getBoundingClientRect();
    canvas.drawImage(image, -(width - size) / 2 - x, -(height - size) / 2 - y, width, height);
    return canvas.getImageData(0, 0, size, size).data;
  };
  const before = getPixels(view.querySelector("img"));
  let startTime;
  window.addEventListener(type, (event) => startTime ??= event.timeStamp, { capture: true, once: true });
  window.latency = new Promise((resolve) => view.addEventListener("load", function onLoad(event) {
    const after = getPixels(event.target);
    const changed = after.some((value, index) => Math.abs(value - before[index]) > 60);
    if (startTime && changed) {
      view.removeEventListener("load", onLoad, true);
      requestAnimationFrame(() => resolve(performance.now() - startTime));
    }
  }, true));
}"""


DICE_SCRIPT = """() => {
  const cell = document.querySelector(".dice").closest("table");
  let startTime;
  window.addEventListener("pointerup", (event) => startTime = event.timeStamp, { capture: true, once: true });
  window.diceLatency = new Promise((resolve) => new MutationObserver(() => {
    if (startTime) resolve(performance.now() - startTime);
  }).observe(cell, { subtree: true, characterData: true, childList: true }));
}"""


def measure_latency(page, event: str, region: tuple[int, int, int], action) -> float:
    page.wait_for_timeout(700)
    page.evaluate(LATENCY_SCRIPT, [event, *region])
    action()
    return page.evaluate("Promise.race([window.latency, new Promise(r => setTimeout(r, 5000, NaN))])")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, run_server(directory) as (_, url), open_page(url) as page:
        for button in ("Use the demo patient", "Convert", "Register", "Propagate"):
            click_button(page, button)
            page.locator("progress").wait_for()
            page.locator("progress").wait_for(state="hidden")
        expect(page.locator(".dice").first).to_contain_text("0.8")
        if len(sys.argv) > 1:
            page.wait_for_timeout(1000)
            page.screenshot(path=sys.argv[1])
        page.locator("#Red").hover()
        latencies_ms = {
            "Slice change": [
                measure_latency(page, "wheel", (0, 0, 300), partial(page.mouse.wheel, 0, delta))
                for delta in (100, -100) * 10
            ]
        }
        select_tool(page, "p", "paint")
        latencies_ms["Dice"] = []
        for x in range(-140, 141, 28):
            page.wait_for_timeout(700)
            page.evaluate(DICE_SCRIPT)
            draw_stroke(page, *((x, y) for y in range(-150, -89, 5)))
            latencies_ms["Dice"].append(page.evaluate("window.diceLatency"))
    for name, values in latencies_ms.items():
        print(f"{name}: median {np.median(values):.0f} ms, maximum {np.max(values):.0f} ms of {len(values)}")
