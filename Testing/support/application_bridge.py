"""Runs inside Slicer, and evaluates the expressions that a test sends over a Unix socket."""

import json
import os
import re
import socket
import time
import traceback
from pathlib import Path

import qt
import slicer
import vtk


def find_widget(path):
    """Return the widget at ``Panel.name`` or ``Panel.name.child`` in the current module."""
    view = slicer.util.getModuleWidget(slicer.util.selectedModule()).view
    panel, *names = path.split(".")
    widget = (view.panels | {"Status": view.status})[panel].widget
    for name in names:
        widget = slicer.util.findChild(widget, name)
    return widget


def get_workflow():
    return slicer.util.getModuleWidget(slicer.util.selectedModule()).logic.workflow


def is_idle():
    """The view's timer stops after the last refresh, which can move widgets."""
    return not slicer.util.getModuleWidget(slicer.util.selectedModule()).view._timer.active


def to_screen(widget, x, y):
    point = widget.mapToGlobal(qt.QPoint(round(x), round(y)))
    return point.x(), point.y()


def reveal_widget(widget):
    """Scroll to ``widget``, and return a screen position that clicks it."""
    assert widget.visible and widget.enabled, f"{widget.objectName} is hidden or disabled"
    is_header = widget.inherits("ctkCollapsibleButton")
    x = 10 if widget.inherits("QCheckBox") else widget.width / 2
    y = 10 if is_header else widget.height / 2
    parent = widget.parent()
    while parent is not None:
        if parent.inherits("QScrollArea"):
            point = widget.mapTo(parent.widget(), qt.QPoint(round(x), round(y)))
            parent.ensureVisible(point.x(), point.y(), 20, 30)
        parent = parent.parent()
    return to_screen(widget, x, y)


def locate_dialog_button(text):
    dialog = slicer.app.activeModalWidget()
    buttons = dialog.findChildren("QPushButton") if dialog else []
    matches = [button for button in buttons if button.visible and text in button.text.replace("&", "")]
    return reveal_widget(matches[0]) if matches else None


def locate_popup_item(box, text):
    (row,) = (index for index in range(box.count) if text in box.itemText(index))
    view = box.view()
    centre = view.visualRect(box.model().index(row, 0)).center()
    return to_screen(view.viewport(), 30, centre.y())


def locate_ras_point(ras, view_name="Red"):
    """Move the slice to ``ras``, and return that point's screen position."""
    widget = slicer.app.layoutManager().sliceWidget(view_name)
    node, view, ras_to_xy = widget.mrmlSliceNode(), widget.sliceView(), vtk.vtkMatrix4x4()
    node.JumpSliceByOffsetting(*ras)
    widget.sliceLogic().SnapSliceOffsetToIJK()
    vtk.vtkMatrix4x4.Invert(node.GetXYToRAS(), ras_to_xy)
    x, y, *_ = ras_to_xy.MultiplyPoint([*ras, 1])
    return to_screen(view, x, view.height - y)


def list_log_problems():
    log = Path(slicer.app.errorLogModel().filePath).read_text()
    return re.findall(r"(?m)^\[(?:WARNING|ERROR|CRITICAL|FATAL)\].* - \S.*", log)


class Bridge:
    def __init__(self, path):
        self.longest_block_s, self._last_tick = 0.0, time.monotonic()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen()
        self._listener.setblocking(False)
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._serve_request)
        self._timer.start(10)

    def _serve_request(self):
        self.longest_block_s = max(self.longest_block_s, time.monotonic() - self._last_tick)
        try:
            with self._listener.accept()[0] as connection:
                connection.sendall(self._evaluate(connection.makefile().read()).encode())
        except BlockingIOError:
            pass
        self._last_tick = time.monotonic()

    def _evaluate(self, code):
        """``code`` is statements, and then an expression on its last line."""
        statements, _, expression = code.strip().rpartition("\n")
        try:
            exec(statements, globals())
            return json.dumps({"value": eval(expression)}, default=str)
        except Exception:
            return json.dumps({"error": traceback.format_exc()})


bridge = Bridge(os.environ["IGRT_BRIDGE_SOCKET"])
