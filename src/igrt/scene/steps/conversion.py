"""Step 2: the converted MVCT, which appears slice by slice."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import slicer

from igrt.conversion.quality import compute_difference
from igrt.core.correction import Correction
from igrt.core.geometry import transform_points
from igrt.core.header import CORRECTION, MODEL
from igrt.core.hounsfield import AIR_HU
from igrt.core.options import ConversionMethod
from igrt.errors import IgrtError
from igrt.pipelines.conversion import ConversionOptions, ConversionSummary
from igrt.scene.case import CONVERTED, DIFFERENCE, MVCT, PLANNING, QUALITY
from igrt.scene.coordinates import Node, get_transform_between_nodes
from igrt.scene.steps.base import Step
from igrt.scene.steps.registration import get_validated_registration
from igrt.scene.volumes import (
    add_blank_volume,
    get_volume_matrix,
    pull_image,
    push_image,
    set_saved_with_scene,
    store_header,
)
from igrt.worker.jobs.fraction import Convert, ConvertedSlices
from igrt.worker.jobs.study import TrainGenerator

METHOD, MODEL_FILE, SHOW_DIFFERENCE = "Method", "ModelFile", "ShowDifference"
FROM_FILE = "file"
METHODS = ConversionMethod.get_labels() | {FROM_FILE: "Generator from a file"}
_DEVICE = "IGRTEnhance.Device"
DIFFERENCE_WINDOW_HU = (-150, 150)


class ConversionStep(Step):
    _partial_volume: Node | None = None

    def get_method(self) -> str:
        """Return a key of ``METHODS``."""
        method = self.case.get_setting(METHOD)
        return method if method in METHODS else ConversionMethod.GENERATOR

    def get_model_path(self) -> Path | None:
        return Path(self.case.get_setting(MODEL_FILE)) if self.get_method() == FROM_FILE else None

    def convert(self) -> None:
        mvct, method = self.case.require_node(MVCT), self.get_method()
        first_point = None
        if (displayed_point := self.views.get_displayed_point()) is not None:
            first_point = transform_points(get_transform_between_nodes(None, mvct), displayed_point).tolist()
        options = ConversionOptions(
            method=ConversionMethod.GENERATOR if method == FROM_FILE else method, model_path=self.get_model_path()
        )
        planning = (
            self.case.require_node(PLANNING) if method == ConversionMethod.NLM_HM else self.case.get_node(PLANNING)
        )
        transform = None
        with suppress(IgrtError):  # without a valid registration, the job registers the scans itself
            transform = get_validated_registration(self.case)
        job = Convert(
            mvct=pull_image(mvct),
            options=options,
            planning=None if planning is None else pull_image(planning),
            transform=transform,
            first_point=first_point,
        )
        self.jobs.start_job(job, self._finish_conversion, self._paste_slices, self._discard_partial_volume)

    def train_generator(self, job: TrainGenerator) -> None:
        """Train a generator on the site's scans, and then select it."""

        def select_model(notes: list[str]) -> None:
            self.case.set_setting(MODEL_FILE, str(job.output_path))
            self.case.set_setting(METHOD, FROM_FILE)
            self.jobs.set_status_message(*notes, f"Step 2 now converts with {job.output_path.name}.")

        self.jobs.start_job(job, select_model)

    def describe_result(self) -> str:
        node = self.case.get_node(CONVERTED)
        if node is None:
            return ""
        device = node.GetAttribute(_DEVICE)
        correction = Correction.parse_text(node.GetAttribute(CORRECTION) or "")
        text = f"Converted by {node.GetAttribute(MODEL)}{f' on the {device}' if device else ''}."
        return f"{text} {correction.describe()}" if correction else text

    def show_comparison(self, with_difference: bool) -> None:
        """Show the converted image, or its difference from the MVCT, beside the MVCT."""
        mvct, converted = self.case.require_node(MVCT), self.case.require_node(CONVERTED)
        self.case.set_setting(SHOW_DIFFERENCE, "yes" if with_difference else "")
        if not with_difference:
            self.views.show_side_by_side(mvct, converted)
            return
        if self.case.get_node(DIFFERENCE) is None:
            difference = compute_difference(pull_image(mvct), pull_image(converted))
            node = self.case.add_result(DIFFERENCE, push_image(self.case.scene, "Converted minus MVCT", difference))
            node.SetAndObserveTransformNodeID(mvct.GetTransformNodeID())
        self.views.show_side_by_side(mvct, self.case.get_node(DIFFERENCE), DIFFERENCE_WINDOW_HU)

    def _paste_slices(self, part: ConvertedSlices) -> None:
        if self._partial_volume is None:
            mvct = self.case.require_node(MVCT)
            shape = slicer.util.arrayFromVolume(mvct).shape
            self._partial_volume = add_blank_volume(
                self.case.scene, f"Converted {mvct.GetName()}", shape, np.int16(AIR_HU), get_volume_matrix(mvct)
            )
            self._partial_volume.SetAndObserveTransformNodeID(mvct.GetTransformNodeID())
            self.case.set_setting(SHOW_DIFFERENCE, "")
            self.views.show_side_by_side(mvct, self._partial_volume)
        slicer.util.arrayFromVolume(self._partial_volume)[tuple(part.index)] = part.voxels
        slicer.util.arrayFromVolumeModified(self._partial_volume)

    def _finish_conversion(self, result: ConversionSummary) -> None:
        node, self._partial_volume = self._partial_volume, None
        assert node is not None
        modifying = node.StartModify()  # each separate change would update the views and the editor
        store_header(node, result.header)
        node.SetAttribute(_DEVICE, result.device)
        set_saved_with_scene(node, True)
        self.case.remove_nodes(DIFFERENCE, QUALITY)
        self.case.add_result(CONVERTED, node)
        node.EndModify(modifying)
        self.show_comparison(with_difference=False)
        if result.warnings:
            self.jobs.set_status_message(*result.warnings)

    def _discard_partial_volume(self) -> None:
        node, self._partial_volume = self._partial_volume, None
        if node is not None and not self.case.scene.IsClosing():
            self.case.scene.RemoveNode(node)
            if self.case.get_node(MVCT) is not None:
                self.views.show_side_by_side(self.case.get_node(MVCT), self.case.get_node(CONVERTED))
