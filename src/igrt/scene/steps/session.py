"""One observer's blinded session: the scene contains only the current image and the observer's contours."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import IO

import numpy as np
import SimpleITK as sitk
from slicer.util import VTKObservationMixin

from igrt.core.geometry import get_grid, get_index_to_physical
from igrt.core.hounsfield import SOFT_TISSUE_WINDOW_HU
from igrt.core.organs import get_match_key
from igrt.core.origin import Origin
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.io.volumes import read_volume
from igrt.scene.coordinates import Node, get_transform_between_nodes
from igrt.scene.segmentations import (
    CONTOUR_EDITS,
    add_segmentation,
    compute_checksum,
    get_segment_names,
    pull_structures,
    push_structure,
)
from igrt.scene.steps.base import Step
from igrt.scene.volumes import push_image, set_saved_with_scene, set_volume_display
from igrt.study.readings import Readings
from igrt.study.validation import validate_reading

_SAVE_DEBOUNCE_S, _MAX_UNSAVED_S = 1, 5
_MAX_COUNTED_PAUSE_S = 120  # in the contouring time
_UNBLINDING_NODE_CLASSES = ("vtkMRMLVolumeNode", "vtkMRMLSegmentationNode", "vtkMRMLTableNode", "vtkMRMLModelNode")


@dataclass
class _Reading:
    code: str
    volume: Node
    contours: Node
    segments: dict[str, str]
    """IDs by the study's names, which renaming a segment must not change."""
    grid: sitk.Image
    seconds: float
    last_activity_at: float
    observers: VTKObservationMixin
    start_checksums: list[str]
    """Of the starting contours; empty for a resumed draft."""
    unsaved_since: float | None = None


class SessionStep(Step):
    readings: Readings | None = None
    outcome = ""
    """Why no reading is open: all are submitted, or a wash-out has not ended."""
    _is_attended = True
    _reading: _Reading | None = None
    _session_lock: IO[bytes] | None = None
    _waiting: tuple[Readings, datetime] | None = None
    """The readings that continue after a wash-out, and its end."""

    @property
    def has_unsaved_changes(self) -> bool:
        return self._reading is not None and self._reading.unsaved_since is not None

    def get_edited_nodes(self) -> tuple[Node | None, Node | None]:
        """Return the segmentation and the image for an editor."""
        return (self._reading.contours, self._reading.volume) if self._reading else (None, None)

    def get_caption(self) -> str:
        if self.readings is None or self._reading is None:
            return ""
        number = len(self.readings.get_submitted_codes()) + 1
        return f"{self.readings.observer}: reading {number} of {len(self.readings.order)}"

    def begin_session(self, readings: Readings) -> None:
        self.end_session()
        nodes = (node for node in self.case.scene.GetNodes() if not node.GetHideFromEditors())
        if any(node.IsA(class_name) for node in nodes for class_name in _UNBLINDING_NODE_CLASSES):
            raise IgrtError("Other data in the scene could unblind you. Close the scene first.")
        self._session_lock = readings.acquire_session_lock()
        self.readings = readings
        self._advance_session()

    def submit_reading(self) -> None:
        """Lock this reading and open the next, after confirmation if the reading has warnings."""
        if self.readings is None or self._reading is None:
            raise IgrtError("No reading is open. Start a session first.")
        self.save_draft()
        structures = self._pull_structures()
        warnings = validate_reading(structures, read_volume(self.readings.study.get_image_path(self._reading.code)))
        # A repeated click would otherwise lock the next reading unseen.
        if not warnings and list(map(compute_checksum, structures)) == self._reading.start_checksums:
            warnings = ["You have not changed the starting contours of this image."]
        if warnings:
            question = " ".join([*warnings, "A submitted reading is locked."])
            self.jobs.ask_question(question, ["Submit anyway"], lambda _: self._lock_reading())
        else:
            self._lock_reading()

    def poll(self) -> None:
        """Save at a pause in drawing, and every few seconds without one. Continue when a wash-out has ended."""
        if self._waiting is not None and datetime.now(UTC) >= self._waiting[1]:
            with self.jobs.report_errors():
                self.begin_session(self._waiting[0])
        if (reading := self._reading) is not None and reading.unsaved_since is not None:
            now = time.monotonic()
            if now - reading.last_activity_at > _SAVE_DEBOUNCE_S or now - reading.unsaved_since > _MAX_UNSAVED_S:
                with self.jobs.report_errors():
                    self.save_draft()

    def save_draft(self) -> None:
        if self.readings is not None and (reading := self._reading) is not None and self.has_unsaved_changes:
            self._record_activity()
            reading.unsaved_since = reading.last_activity_at  # if this fails, it is tried again soon
            self.readings.save_draft(reading.code, self._pull_structures(), reading.grid, reading.seconds)
            reading.unsaved_since = None
            self.jobs.set_status_message()

    def set_attended(self, is_attended: bool) -> None:
        """Stop or continue the contouring time, when the observer's last window closes or one opens."""
        self._record_activity()
        self._is_attended = is_attended

    def end_session(self) -> None:
        self.save_draft()
        self._close_session()

    def abandon_session(self) -> None:
        """End the session because the scene is closing, even if the last strokes cannot be saved."""
        with self.jobs.report_errors():
            self.save_draft()
        self._close_session()

    def _close_session(self) -> None:
        self._waiting = None
        self._close_reading()
        lock, self._session_lock, self.readings = self._session_lock, None, None
        if lock is not None:
            lock.close()

    def _advance_session(self) -> None:
        assert self.readings is not None
        readings, self.readings = self.readings, None  # until an image is open
        try:
            self._open_reading(readings, next_reading := readings.get_next_reading())
        finally:
            if self.readings is None:
                self._close_session()
        if isinstance(next_reading, datetime):
            self._waiting = readings, next_reading

    def _open_reading(self, readings: Readings, code: str | datetime | None) -> None:
        if isinstance(code, datetime):
            self.outcome = f"Your next reading opens on {code.astimezone():%Y-%m-%d at %H:%M}."
        else:
            self.outcome = "" if code else "You have submitted every reading. Thank you."
        if not isinstance(code, str):
            self.jobs.set_status_message(self.outcome)
            return
        image = read_volume(readings.study.get_image_path(code))
        structures, seconds = readings.load_draft(code)
        volume = push_image(self.case.scene, "Image", image)
        contours = add_segmentation(self.case.scene, "Your contours", volume)
        lattice = get_index_to_physical(image)
        draft_structures = {
            get_match_key(structure.name): structure.resample_to_grid(image) for structure in structures
        }
        for name in (names := readings.study.design.structures):
            structure = draft_structures.get(get_match_key(name), _create_empty_structure(name))
            push_structure(contours, replace(structure, name=name, colour=None), lattice)
        for node in (volume, contours):
            set_saved_with_scene(node, False)
        self.views.centre_on_volume(volume)
        self.views.show_volume(volume)
        self.views.set_window(SOFT_TISSUE_WINDOW_HU)
        sources = [(contours, event, self._record_edit) for event in CONTOUR_EDITS]
        sources += [(view, "ModifiedEvent", self._record_activity) for view in self.views.get_slice_nodes()]
        if readings.study.design.lock_window:
            sources += [(volume.GetDisplayNode(), "ModifiedEvent", lambda *_: self._reset_window(volume))]
        observers = VTKObservationMixin()
        for node, event, callback in sources:
            observers.addObserver(node, event, callback)
        segments = dict(zip(names, get_segment_names(contours), strict=True))
        self._reading = _Reading(
            code,
            volume,
            contours,
            segments,
            grid=get_grid(image),
            seconds=seconds,
            last_activity_at=time.monotonic(),
            observers=observers,
            start_checksums=[],
        )
        if not seconds:
            self._reading.start_checksums = list(map(compute_checksum, self._pull_structures()))
        self.readings = readings
        self.views.on_show()
        self.jobs.set_status_message()

    def _lock_reading(self) -> None:
        if self.readings is not None and (reading := self._reading) is not None:
            self._record_activity()
            self.readings.submit(reading.code, self._pull_structures(), reading.grid, round(reading.seconds, 1))
            self._close_reading()
            self._advance_session()

    def _pull_structures(self) -> list[Structure]:
        reading = self._reading
        assert reading is not None
        present = get_segment_names(reading.contours)
        matrix = get_transform_between_nodes(reading.contours, reading.volume)
        return [
            replace(pull_structures(reading.contours, [key]).structures[0].apply_matrix(matrix), name=name)
            if key in present
            else _create_empty_structure(name)
            for name, key in reading.segments.items()
        ]

    def _record_activity(self, *_: object) -> None:
        if (reading := self._reading) is not None:
            now = time.monotonic()
            if self._is_attended:
                reading.seconds += min(now - reading.last_activity_at, _MAX_COUNTED_PAUSE_S)
            reading.last_activity_at = now

    def _reset_window(self, volume: Node) -> None:
        if self.views.get_window() != SOFT_TISSUE_WINDOW_HU:
            set_volume_display(volume, SOFT_TISSUE_WINDOW_HU, "Grey")

    def _record_edit(self, *_: object) -> None:
        self._record_activity()
        if (reading := self._reading) is not None and reading.unsaved_since is None:
            reading.unsaved_since = reading.last_activity_at
            if self.jobs.status.options:
                self.jobs.cancel()  # the question was about other contours
            self.jobs.on_change()

    def _close_reading(self) -> None:
        reading, self._reading = self._reading, None
        if reading is not None:
            reading.observers.removeObservers()
            if not self.case.scene.IsClosing():
                self.case.scene.RemoveNode(reading.contours)
                self.case.scene.RemoveNode(reading.volume)


def _create_empty_structure(name: str) -> Structure:
    return Structure(name, np.zeros((0, 0, 0), bool), np.eye(4), Origin.DRAWN)
