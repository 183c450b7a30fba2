"""Measuring the motion of a target that is clicked or contoured on phase 0."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.pipelines.motion import MotionResult, choose_target
from igrt.report.tables import format_motion_rows
from igrt.scene.conebeam.case import (
    BROWSER,
    FILLED,
    ITV,
    MOTION,
    MOTION_TABLE,
    SUMMARY_IMAGES,
    TARGET_CONTOURS,
    TARGET_POINT,
    ConeCase,
)
from igrt.scene.conebeam.reconstruction import ReconstructionStep
from igrt.scene.coordinates import RAS_TO_LPS, get_transform_between_nodes
from igrt.scene.jobs import JobRunner
from igrt.scene.segmentations import add_segmentation, pull_structures, push_structure
from igrt.scene.tables import add_table, fill_table
from igrt.scene.volumes import pull_grid, push_image
from igrt.worker.jobs.motion import MeasureMotion


@dataclass
class MotionStep:
    case: ConeCase
    jobs: JobRunner
    reconstructing: ReconstructionStep

    def place_point(self) -> None:
        """Show phase 0, and let the next click in a view place the target point."""
        self._show_first_phase()
        self.case.set_node(TARGET_CONTOURS, None)
        self.case.remove_nodes(TARGET_POINT)
        scene = self.case.scene
        point = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName("Target"))
        point.CreateDefaultDisplayNodes()
        point.SetMaximumNumberOfControlPoints(1)
        self.case.set_node(TARGET_POINT, point)
        selection = scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode")
        selection.SetReferenceActivePlaceNodeClassName(point.GetClassName())
        selection.SetActivePlaceNodeID(point.GetID())
        scene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode").SwitchToSinglePlaceMode()

    def measure_motion(self, directory: Path | None = None) -> None:
        """With ``directory``, also export the results."""
        job = MeasureMotion(phases=self.reconstructing.pull_phases(), target=self._get_target(), directory=directory)

        def add_result(result: MotionResult) -> None:
            self.case.remove_nodes(*MOTION)
            scene, volume = self.case.scene, self.case.require_node(FILLED)
            for role, (name, image) in zip(SUMMARY_IMAGES, result.images.items(), strict=True):
                self.case.set_node(role, push_image(scene, f"4D-CBCT {name}", image))
            self.case.set_node(ITV, contours := add_segmentation(scene, "ITV", volume))
            grid = pull_grid(volume)
            for structure in result.motion.create_contours(grid).structures:
                push_structure(contours, structure, get_index_to_physical(grid))
            self.case.set_node(MOTION_TABLE, table := add_table(scene, "Target motion"))
            fill_table(table, format_motion_rows(result.motion))
            self.reconstructing.views.show_point(transform_points(RAS_TO_LPS, result.motion.mid_position_mm))
            self.jobs.set_status_message(*result.motion.notes, *([f"Saved {directory.name}."] if directory else []))

        self.case.remove_nodes(*MOTION)  # a failure must not leave the figures of another target
        self.jobs.start_job(job, add_result)

    def _show_first_phase(self) -> None:
        browser = self.case.require_node(BROWSER)
        browser.SetPlaybackActive(False)
        browser.SetSelectedItemNumber(0)

    def _get_target(self) -> Structure | list[float]:
        volume = self.case.require_node(FILLED)
        if (contours := self.case.get_node(TARGET_CONTOURS)) is not None:
            visible_ids = contours.GetDisplayNode().GetVisibleSegmentIDs()
            target = choose_target(pull_structures(contours, visible_ids))
            return target.apply_matrix(get_transform_between_nodes(contours, volume))
        point = self.case.get_node(TARGET_POINT)
        if point is None or not point.GetNumberOfDefinedControlPoints():
            raise IgrtError("Click the target on phase 0, or choose its contour.")
        to_volume = get_transform_between_nodes(point, volume) @ RAS_TO_LPS
        return list(transform_points(to_volume, np.array(point.GetNthControlPointPosition(0))).tolist())
