"""Desktop Slicer on a virtual X display, driven with real mouse and keyboard events."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
MODULE_PATHS = (ROOT / "MVCTEnhance", ROOT / "ProjectionInterp")
SCREEN_SIZE = (1366, 768)


@contextmanager
def open_display():
    """Yield the name of a new display. It has a window manager, without which dialogs get no keyboard focus."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "{}x{}x24".format(*SCREEN_SIZE), "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            display = f":{server.stdout.readline().strip()}"
            subprocess.Popen(["openbox"], env=os.environ | {"DISPLAY": display}, stderr=subprocess.DEVNULL)
            yield display
        finally:
            server.terminate()


class SlicerApplication:
    def __init__(self, executable, display):
        self._executable, self._directory = executable, tempfile.TemporaryDirectory()
        self.socket_path = f"{self._directory.name}/bridge"
        self.environment = os.environ | {"DISPLAY": display, "IGRT_BRIDGE_SOCKET": self.socket_path}
        self.process = None

    def start(self, module="MVCTEnhance"):
        Path(self.socket_path).unlink(missing_ok=True)
        options = ["--no-splash", "--disable-settings", "--ignore-slicerrc", "--additional-module-paths", *MODULE_PATHS]
        bridge = ["--python-script", Path(__file__).with_name("application_bridge.py")]
        self.process = subprocess.Popen([self._executable, *options, *bridge], env=self.environment)
        wait_until(Path(self.socket_path).exists, lambda: time.sleep(0.1))
        self.evaluate("slicer.util.mainWindow().showMaximized()")
        self.select_module(module)

    def quit(self):
        """Close the window, and discard the scene if Slicer asks."""
        self.send_input("key", "alt+F4")
        deadline = time.monotonic() + 30
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
            try:
                position = self.evaluate("locate_dialog_button('Exit')")
            except (OSError, ValueError):
                break
            if position:
                self.click_at(position)
        return self.process.wait(30)

    def close(self):
        if self.process.poll() is None:
            self.evaluate("slicer.util.exit()")
            self.process.wait(30)
        self._directory.cleanup()

    def evaluate(self, code):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(120)
            connection.connect(self.socket_path)
            connection.sendall(code.encode())
            connection.shutdown(socket.SHUT_WR)
            reply = json.loads(connection.makefile().read())
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def wait_for(self, expression, timeout_s=120):
        wait_until(lambda: self.evaluate(expression), lambda: time.sleep(0.02), timeout_s)

    def wait_until_idle(self, timeout_s=120):
        time.sleep(0.2)
        self.wait_for("is_idle()", timeout_s)
        time.sleep(0.2)  # Qt updates the layout afterwards
        assert not self.evaluate("get_workflow().jobs.status.is_error"), self.status

    @property
    def status(self):
        return self.evaluate("get_workflow().jobs.status.text")

    def select_module(self, name):
        self.evaluate(f"slicer.util.selectModule({name!r})")
        time.sleep(0.5)

    def send_input(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self.environment, check=True)

    def click_at(self, position):
        self.send_input("mousemove", *position, "sleep", 0.05, "click", 1)

    def click(self, path, *dialog_paths, wait=True):
        """``dialog_paths`` are typed into the file dialogs that follow."""
        self.click_at(self.evaluate(f"reveal_widget(find_widget({path!r}))"))
        for dialog_path in dialog_paths:
            self.answer_file_dialog(dialog_path)
        if wait:
            self.wait_until_idle()

    def expand_panel(self, path):
        if self.evaluate(f"find_widget({path!r}).collapsed"):
            self.click(path)

    def select_item(self, path, text):
        self.click(path, wait=False)
        self.wait_for("slicer.app.activePopupWidget() is not None")
        time.sleep(0.5)  # Qt ignores a click that follows the opening one too closely
        self.click_at(self.evaluate(f"locate_popup_item(find_widget({path!r}), {text!r})"))
        self.wait_until_idle()

    def enter_text(self, path, text):
        self.click(path, wait=False)
        self.send_input("key", "ctrl+a", "type", f"{text}\t")
        self.wait_until_idle()

    def answer_file_dialog(self, path):
        self.wait_for("slicer.app.activeWindow() is not None and slicer.app.activeWindow().inherits('QFileDialog')")
        title = self.evaluate("slicer.app.activeWindow().windowTitle")
        self.send_input("key", "ctrl+a", "type", "--delay", 2, path)
        # The first Return may only close the list of completions.
        is_closed = f"getattr(slicer.app.activeModalWidget(), 'windowTitle', None) != {title!r}"
        wait_until(lambda: self.evaluate(is_closed), lambda: self.send_input("key", "Return", "sleep", 0.4), 20)

    def click_dialog_button(self, text):
        self.wait_for(f"locate_dialog_button({text!r})")
        time.sleep(0.3)
        self.click_at(self.evaluate(f"locate_dialog_button({text!r})"))

    def draw_stroke(self, ras, length_pixels=20):
        x, y = self.evaluate(f"locate_ras_point({list(map(float, ras))})")
        self.send_input("mousemove", x, y - 1, "sleep", 0.1, "mousemove", x, y, "mousedown", 1)
        for step in range(5, length_pixels + 1, 5):
            self.send_input("mousemove", x, y + step)
        self.send_input("mouseup", 1)

    def save_screenshot(self, path):
        subprocess.run(["import", "-window", "root", path], env=self.environment, check=True)


def get_dice(application):
    """Return the values that the status bar shows."""
    application.wait_until_idle()
    return [
        float(text) for text in re.findall(r"\d\.\d+", application.evaluate("find_widget('Status.resultLabel').text"))
    ]


def get_gland_centre(structure):
    """Return it in RAS."""
    return structure.centroid * (-1, -1, 1)
