"""The page with the five steps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from igrt.core.options import ContourFormat, ImageFormat, TransformFormat
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.scene import case as roles
from igrt.scene.autosave import Autosave
from igrt.scene.steps.contouring import IMAGES, REFERENCE_WARNING
from igrt.scene.workflow import Workflow
from igrt.web.files import FileAccess
from igrt.web.page import Page
from igrt.web.viewer import Viewer

_ROLES = (roles.MVCT, *roles.PLAN_ROLES, roles.CONVERTED, roles.TRANSFORM, roles.CONTOURS)
_REFERENCE_DOWNLOADS = {f"reference_{option}": f"Reference {option.label}" for option in ContourFormat}
_DOWNLOADS = [
    *([option.value, option.label, roles.CONVERTED] for option in ImageFormat),
    *([option.value, option.label, roles.CONTOURS] for option in ContourFormat),
    *([option.value, option.label, roles.TRANSFORM] for option in TransformFormat),
    ["completed_ct", "CT for recalculation", roles.CONVERTED],
    ["dice.csv", "CSV", roles.CONTOURS],
    ["report.html", "Report", roles.CONVERTED],
]
"""The file name, the label, and the role of the required node."""


class WorkflowPage(Page):
    def __init__(self, workflow: Workflow, viewer: Viewer, files: FileAccess, autosave: Autosave) -> None:
        super().__init__(workflow, viewer, [files.upload_directory, files.served_directory])
        self.files = files
        self._autosave = autosave
        self._file_dialog: dict[str, object] | None = None
        workflow.loading.temporary_directory = files.upload_directory
        registering, contouring = workflow.registering, workflow.contouring
        self._actions |= {
            "open_demo": partial(self._confirm_replacement, "patient", workflow.loading.open_demo),
            "discard_all": self._confirm_discard,
            "show_file_dialog": self._show_file_dialog,
            "close_file_dialog": self._close_file_dialog,
            "open_input": lambda kind, path: self.open_input(kind, files.resolve_path(path)),
            "select_mvct": self._select_mvct,
            "name_parotid": lambda key, side: workflow.loading.name_parotid(key, DEFAULT_STRUCTURES[side]),
            "convert": workflow.converting.convert,
            "show_comparison": workflow.converting.show_comparison,
            "register": registering.register,
            "show_fusion": registering.show_fusion,
            "show_checkerboard": registering.show_checkerboard,
            "set_blend": workflow.views.set_blend,
            "set_registration_parameter": self._set_registration_parameter,
            "translate_plan": lambda *world_mm: registering.translate_plan(np.array(world_mm)),
            "accept_registration": registering.accept_registration,
            "propagate": contouring.propagate,
            "segment_daily_image": contouring.segment_daily_image,
            "segment_plan": contouring.segment_plan,
            "select_image": contouring.select_image,
            "draw_by_hand": contouring.show_daily_image,
            "toggle_reference_editing": contouring.toggle_reference_editing,
            "request_isodoses": workflow.display.request_isodoses,
            "request_reference": workflow.display.request_reference,
        }

    def open_input(self, kind: str, path: Path) -> None:
        """Load ``path`` as the input ``kind``, which is a key of ``get_loaders``."""
        self._file_dialog = None
        self._confirm_replacement(kind, partial(self.get_loaders()[kind], path))

    def get_loaders(self) -> dict[str, Callable[[Path], None]]:
        """Return the function that loads each kind of input."""
        loading = self.workflow.loading
        return {
            "patient": loading.open_patient,
            "mvct": partial(loading.open_scan, roles.MVCT),
            "planning": partial(loading.open_scan, roles.PLANNING),
            "contours": loading.open_contours,
            "dose": loading.open_dose,
            "registration": self.workflow.registering.open_registration,
            "daily_contours": self.workflow.contouring.open_contours,
        }

    def get_exporters(self) -> dict[str, Callable[[Path], None]]:
        """Return the function that writes each download, by file name. The name determines the format."""
        exporting, evaluating = self.workflow.exporting, self.workflow.evaluating
        return {
            **dict.fromkeys(ImageFormat, exporting.export_image),
            **dict.fromkeys(ContourFormat, exporting.export_contours),
            **dict.fromkeys(TransformFormat, exporting.export_registration),
            **dict.fromkeys(_REFERENCE_DOWNLOADS, exporting.export_reference),
            "completed_ct": exporting.export_completed_ct,
            "dice.csv": evaluating.export_csv,
            "report.html": evaluating.measure_quality,
        }

    def describe_state(self) -> dict[str, object]:
        workflow = self.workflow
        mvct = workflow.case.get_node(roles.MVCT)
        return super().describe_state() | {
            "unsaved": self._autosave.has_unsaved_changes,
            "autosaved": self._autosave.has_work,
            "busy": workflow.jobs.is_busy,
            "loaded": {role: workflow.case.get_node(role) is not None for role in _ROLES},
            "patient": workflow.loading.describe_patient(),
            "sources": {role: workflow.loading.describe_source(role) for role in (roles.MVCT, *roles.PLAN_ROLES)},
            "mvcts": {node.GetID(): node.GetName() for node in workflow.case.list_mvcts()},
            "selected_mvct": mvct and mvct.GetID(),
            "parotid_candidates": workflow.loading.list_parotid_candidates(),
            "conversion_summary": workflow.converting.describe_result(),
            "registration_summary": workflow.registering.describe_result(),
            "registration_failed": bool(workflow.registering.get_failure_reason()),
            "registration_parameters": [round(value, 1) for value in self._list_registration_parameters()],
            "view_mode": workflow.views.mode and workflow.views.mode.name,
            "blend": workflow.views.get_blend(),
            "image_labels": IMAGES,
            "image_role": workflow.contouring.get_image_role(),
            "reference": {
                "warning": REFERENCE_WARNING if workflow.contouring.is_editing_reference else "",
                "requested": workflow.display.is_reference_requested,
                "downloads": _REFERENCE_DOWNLOADS,
            },
            "scores": workflow.evaluating.rows,
            "score_note": workflow.evaluating.note,
            "dose": self._describe_dose(),
            "downloads": _DOWNLOADS,
            "file_dialog": self._file_dialog,
        }

    def _describe_dose(self) -> dict[str, object]:
        dose = self.workflow.dose
        curves = [
            {
                "colour": curve.colour,
                "is_planned": curve.is_planned,
                "points": np.c_[curve.doses_gy, curve.volume_percents].round(2).tolist(),
            }
            for curve in dose.curves
        ]
        return {
            "rows": {row["Structure"]: row for row in dose.rows},
            "note": dose.note,
            "curves": curves,
            "max_gy": float(dose.curves[0].doses_gy[-1]) if curves else 0,
            "isodoses": self.workflow.display.are_isodoses_requested,
        }

    def _select_mvct(self, node_id: str) -> None:
        for node in self.workflow.case.list_mvcts():
            if node.GetID() == node_id:
                self.workflow.loading.select_input(roles.MVCT, node)
                self.workflow.contouring.show_editing_image()

    def _list_registration_parameters(self) -> list[float]:
        parameters = self.workflow.registering.get_parameters()
        return [*parameters.shift_mm, *parameters.turn_degrees] if parameters else []

    def _set_registration_parameter(self, index: int, value: float) -> None:
        if values := self._list_registration_parameters():
            values[index] = value
            self.workflow.registering.set_parameters(values[:3], values[3:])

    def _confirm_replacement(self, kind: str, load: Callable[[], None]) -> None:
        """Call ``load``, after asking if the planning contours would be lost. An earlier MVCT keeps its own plan."""
        has_mvct = self.workflow.case.get_node(roles.MVCT) is not None
        replaces_plan = kind in ("planning", "contours") or (kind == "patient" and not has_mvct)
        if replaces_plan and self.workflow.loading.has_planning_contours():
            question = "Opening this input discards the planning contours. Download the reference first to keep it."
            self.workflow.jobs.ask_question(question, ["Discard and open"], lambda _: load())
        else:
            load()

    def _confirm_discard(self) -> None:
        question = "Delete every image and contour from this page and from the autosave?"
        self.workflow.jobs.ask_question(question, ["Delete"], lambda _: self._autosave.discard())

    def _show_file_dialog(self, kind: str, relative_path: str = ".") -> None:
        self._file_dialog = self.files.list_directory(relative_path) | {"kind": kind}

    def _close_file_dialog(self) -> None:
        self._file_dialog = None
