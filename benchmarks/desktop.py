"""Responsiveness in desktop Slicer, with real mouse events. Usage: desktop.py path/to/Slicer"""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))

from igrt.simulation.treatment import simulate_demo_patient
from support.application import SlicerApplication, get_gland_centre, open_display
from support.dicom import export_patient

REPEAT_COUNT = 5
# Inside Slicer, record the time of each mouse release, converted batch and change of the displayed Dice.
PROBES = """
times = {}
class MouseProbe(qt.QObject):
    def eventFilter(self, _, event):
        if event.type() == qt.QEvent.MouseButtonRelease:
            times.clear()
            times["release"] = time.monotonic()
        return False
probe = MouseProbe()
red_view = slicer.app.layoutManager().sliceWidget("Red").sliceView()
for widget in (find_widget("Convert.convertButton"), red_view.VTKWidget()):
    widget.installEventFilter(probe)
mark_modified = slicer.util.arrayFromVolumeModified
slicer.util.arrayFromVolumeModified = lambda node: (mark_modified(node), times.setdefault("slice", time.monotonic()))
label, dice_timer, last_text = find_widget("Status.resultLabel"), qt.QTimer(), [""]
def check_dice():
    if label.text != last_text[0]:
        last_text[0] = label.text
        times.setdefault("dice", time.monotonic())
dice_timer.connect("timeout()", check_dice)
dice_timer.start(2)
"""


def measure_longest_block(application, action):
    time.sleep(0.5)
    application.evaluate("bridge.longest_block_s = 0\nNone")
    action()
    application.wait_until_idle()
    time.sleep(0.3)
    return application.evaluate("bridge.longest_block_s")


def print_times(title, seconds):
    print(f"| {title} | {statistics.median(seconds):.2f} | {max(seconds):.2f} |")


def main():
    day = simulate_demo_patient()
    with open_display() as display, tempfile.TemporaryDirectory() as directory:
        patient = export_patient(day, Path(directory))
        application = SlicerApplication(sys.argv[1], display)
        application.start()
        application.evaluate(PROBES)
        print("| Seconds | Median | Longest |\n|---|---|---|")
        for path, *dialog_paths in (
            ("Load.patientButton", patient),
            ("Convert.convertButton",),
            ("Register.registerButton",),
            ("Contour.propagateButton",),
        ):
            action = partial(application.click, path, *dialog_paths)
            print_times(f"Event loop blocked, first use of {path}", [measure_longest_block(application, action)])

        application.click("Contour.editor.Erase")
        blocks, delays = [], []
        for index in range(REPEAT_COUNT):
            point = get_gland_centre(day.true_contours.structures[0]) + np.array([0, 0, 3 * index])
            application.evaluate(f"locate_ras_point({point.tolist()})")
            blocks.append(measure_longest_block(application, partial(application.draw_stroke, point)))
            delays.append(application.evaluate("times['dice'] - times['release']"))
        print_times("Event loop blocked, stroke", blocks)
        print_times("From a stroke to the new Dice", delays)

        blocks, delays = [], []
        for _ in range(REPEAT_COUNT):
            blocks.append(measure_longest_block(application, partial(application.click, "Convert.convertButton")))
            delays.append(application.evaluate("times['slice'] - times['release']"))
        print_times("Event loop blocked, conversion", blocks)
        print_times("From Convert to the first slices, worker running", delays)
        application.close()


if __name__ == "__main__":
    main()
