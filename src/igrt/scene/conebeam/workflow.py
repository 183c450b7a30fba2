"""Load or simulate a scan, interpolate projections, evaluate the method, and export."""

import json
from collections.abc import Callable
from pathlib import Path

import slicer

from igrt.core.options import InterpolationMethod, PatientPosition
from igrt.core.trajectory import Trajectory
from igrt.io.vendor_files import read_patient_position
from igrt.pipelines.interpolation import InterpolationOptions
from igrt.scene.base_workflow import BaseWorkflow, Install
from igrt.scene.conebeam import stacks
from igrt.scene.conebeam.case import (
    CHEST,
    DIFFERENCE,
    EVALUATION,
    FRAMES,
    INTERPOLATED,
    INTERPOLATION,
    MEASURED,
    ORIGINAL,
    PATIENT_POSITION,
    RESTORED,
    SCORES,
    ConeCase,
)
from igrt.scene.conebeam.motion import MotionStep
from igrt.scene.conebeam.reconstruction import ReconstructionStep
from igrt.scene.conebeam.views import ProjectionViews
from igrt.scene.coordinates import Node
from igrt.scene.tables import add_table, fill_table
from igrt.scene.volumes import pull_image
from igrt.worker.client import Worker
from igrt.worker.jobs.conebeam import (
    EvaluateInterpolation,
    EvaluationSummary,
    ExportProjections,
    Interpolate,
    LoadGeometry,
    LoadProjections,
    SimulateScan,
    StackSummary,
)

METHOD = "Method"
MODEL_FILE = "ModelFile"
FROM_FILE = "file"
METHODS = InterpolationMethod.get_labels() | {FROM_FILE: "Interpolator from a file"}
_SOURCE_ATTRIBUTE = "IGRTEnhance.Source"
_METHOD_ATTRIBUTE = "IGRTEnhance.MadeBy"
_INDICES_ATTRIBUTE = "IGRTEnhance.Indices"


class ConeWorkflow(BaseWorkflow):
    case: ConeCase
    views: ProjectionViews

    def __init__(
        self,
        scene: slicer.vtkMRMLScene,
        get_parameter_node: Callable[[], Node],
        worker: Worker,
        install: Install = lambda requirements: None,
    ) -> None:
        super().__init__(ConeCase(scene, get_parameter_node), ProjectionViews(scene), [MEASURED], worker, install)
        self.reconstructing = ReconstructionStep(self.case, self.jobs, self.views, self._on_edit)
        self.tracking = MotionStep(self.case, self.jobs, self.reconstructing)
        self._observers.addObserver(scene, scene.NodeRemovedEvent, self._on_edit)
        self._observers.addObserver(scene, scene.EndImportEvent, self.reconstructing.observe_browser)
        if (red := self.views.get_red_slice_node()) is not None:
            self._observers.addObserver(red, "ModifiedEvent", self._on_edit)
        self.reconstructing.observe_browser()  # the scene may have been loaded before the module was opened

    def close(self) -> None:
        super().close()
        self.reconstructing.observers.removeObservers()

    def open_projections(
        self,
        path: Path,
        air_intensity: float | None = None,
        pixel_mm: float | None = None,
        air_scan_path: Path | None = None,
    ) -> None:
        """Open a stack. The arguments are those of ``read_projections``."""
        job = LoadProjections(path=path, air_intensity=air_intensity, pixel_mm=pixel_mm, air_scan_path=air_scan_path)
        self._load_stack(job, "Projections", str(path))

    def simulate_scan(self, protocol: str) -> None:
        chest = self.case.get_node(CHEST)
        self._load_stack(SimulateScan(protocol=protocol, chest=chest and pull_image(chest)), "Simulated projections")

    def get_model_path(self) -> Path | None:
        return Path(self.case.get_setting(MODEL_FILE)) if self.case.get_setting(METHOD) == FROM_FILE else None

    def open_geometry(self, path: Path) -> None:
        measured = self.case.require_node(MEASURED)
        source = measured.GetAttribute(_SOURCE_ATTRIBUTE)

        def attach_trajectory(trajectory: Trajectory) -> None:
            stacks.set_trajectory(measured, trajectory)
            if position := read_patient_position(path):
                self.case.set_setting(PATIENT_POSITION, position.value)
            self.case.remove_results()  # the results depend on the geometry
            self.show_stack(MEASURED)

        self.jobs.start_job(
            LoadGeometry(path=path, projections_path=Path(source) if source else None), attach_trajectory
        )

    def interpolate(self) -> None:
        receiver = stacks.ProjectionStackReceiver(self.case.scene, "Interpolated projections")

        def add_result(result: StackSummary) -> None:
            self.case.remove_nodes(*INTERPOLATION)
            interpolated = receiver.finish_stack(result.trajectory)
            interpolated.SetAttribute(_METHOD_ATTRIBUTE, result.method_title)
            self.case.set_node(INTERPOLATED, interpolated)
            self.case.set_node(FRAMES, stacks.add_frames(self.case.scene, interpolated))
            self.show_stack(INTERPOLATED)
            self.views.select_projection(1)

        job = Interpolate(stack=stacks.pull_stack(self.case.require_node(MEASURED)), options=self._get_options())
        self.jobs.start_job(job, add_result, receiver.receive_projection, receiver.discard_stack)

    def evaluate(self, every: int = 2, report: Path | None = None) -> None:
        """Keep one projection in ``every``, and score the chosen method and the baselines on held-out projections."""
        stack = stacks.pull_stack(self.case.require_node(MEASURED))

        def add_result(result: EvaluationSummary) -> None:
            self.case.remove_nodes(*EVALUATION)
            original, restored = result.view_pairs.swapaxes(0, 1)
            for role, name, projections in (
                (ORIGINAL, "Held-out projections", original),
                (RESTORED, "Interpolation of held-out projections", restored),
                (DIFFERENCE, "Difference from held-out projections", restored - original),
            ):
                self.case.set_node(role, stacks.add_display_stack(self.case.scene, name, projections, stack.detector))
            self.case.require_node(ORIGINAL).SetAttribute(_INDICES_ATTRIBUTE, json.dumps(result.view_indices))
            self.case.require_node(ORIGINAL).SetAttribute(_METHOD_ATTRIBUTE, result.method_title)
            self.case.set_node(SCORES, add_table(self.case.scene, "Interpolation scores"))
            fill_table(self.case.get_node(SCORES), result.rows)
            self.show_stack(ORIGINAL)
            self.jobs.set_status_message(f"Saved {report.name}." if report else "")

        job = EvaluateInterpolation(stack=stack, options=self._get_options(), keep_every=every, report_path=report)
        self.jobs.start_job(job, add_result)

    def export_projections(self, path: Path) -> None:
        source = (measured := self.case.get_node(MEASURED)) and measured.GetAttribute(_SOURCE_ATTRIBUTE)
        stack = stacks.pull_stack(self.case.require_node(INTERPOLATED))
        job = ExportProjections(stack=stack, path=path, measured_path=Path(source) if source else None)
        self.jobs.start_job(job, lambda names: self.jobs.set_status_message(f"Saved {' and '.join(names)}."))

    def show_stack(self, role: str) -> None:
        """Show ``MEASURED``, ``INTERPOLATED`` or, for ``ORIGINAL``, the held-out projections and their estimates."""
        if role == ORIGINAL:
            self.views.show_comparison(*map(self.case.require_node, (ORIGINAL, RESTORED, DIFFERENCE)))
        else:
            self.views.show_stack(
                self.case.require_node(role), self.case.get_node(FRAMES) if role == INTERPOLATED else None
            )

    def get_displayed_stack(self) -> Node | None:
        node = self.views.get_displayed_node()
        is_stack = any(node is self.case.get_node(role) for role in (MEASURED, INTERPOLATED, ORIGINAL))
        return node if is_stack else None

    def describe_scan(self) -> str:
        if (node := self.case.get_node(MEASURED)) is None:
            return ""
        detector = stacks.get_detector(node)
        size = "{} x {} pixels".format(*detector.size)
        pixel_size = "{:.4g} x {:.4g} mm".format(*detector.pixel_mm) if detector.has_pixel_size else "unknown size"
        geometry = "with a geometry" if stacks.get_trajectory(node) else "without a geometry, so evenly spaced"
        return f"{stacks.get_projection_count(node)} projections, {size} of {pixel_size}, {geometry}."

    def get_caption(self) -> str:
        """Return the number and angle of the displayed projection, and whether it is measured or interpolated."""
        node = self.get_displayed_stack()
        index = self.views.get_projection_index()
        if node is None or not 0 <= index < stacks.get_projection_count(node):
            return ""
        method_title = node.GetAttribute(_METHOD_ATTRIBUTE)
        if indices := node.GetAttribute(_INDICES_ATTRIBUTE):
            number = json.loads(indices)[index] + 1
            return f"Held-out projection {number}. Red: measured. Green: {method_title}. Yellow: the difference."
        trajectory = stacks.get_trajectory(node)
        angle = "" if trajectory is None else f", at {trajectory.degrees[index] % 360:.1f}°"
        origin = f"INTERPOLATED by {method_title}" if method_title and index % 2 else "measured"
        return f"Projection {index + 1} of {stacks.get_projection_count(node)}{angle}: {origin}."

    def _load_stack(self, job: LoadProjections | SimulateScan, name: str, source: str = "") -> None:
        receiver = stacks.ProjectionStackReceiver(self.case.scene, name)

        def add_result(result: StackSummary) -> None:
            self.case.remove_results()
            self.case.remove_nodes(MEASURED)
            self.case.set_node(MEASURED, receiver.finish_stack(result.trajectory))
            self.case.require_node(MEASURED).SetAttribute(_SOURCE_ATTRIBUTE, source)
            stacks.set_bow_tie(self.case.require_node(MEASURED), result.bow_tie)
            self.case.set_setting(PATIENT_POSITION, "" if source else PatientPosition.HFS.value)
            self.show_stack(MEASURED)

        self.jobs.start_job(job, add_result, receiver.receive_projection, receiver.discard_stack)

    def _get_options(self) -> InterpolationOptions:
        if model_path := self.get_model_path():
            return InterpolationOptions(model_path=model_path)
        return InterpolationOptions(method=self.case.get_setting(METHOD, InterpolationMethod.LEARNED))
