"""Step 4: today's contours and, where the plan has none, the reference."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from igrt.contours.pairing import select_structures
from igrt.core.geometry import get_index_to_physical
from igrt.core.organs import get_match_key
from igrt.core.origin import is_automatic
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.scene.case import CONTOURS, CONVERTED, MVCT, PLANNING, PLANNING_CONTOURS, MvctCase
from igrt.scene.coordinates import Node, get_transform_between_nodes
from igrt.scene.segmentations import (
    add_parotids,
    add_segmentation,
    get_segment_names,
    list_edited_segments,
    pull_structures,
    push_structure,
)
from igrt.scene.steps.base import Step
from igrt.scene.steps.editing import EditingStep
from igrt.scene.steps.registration import get_validated_registration
from igrt.scene.volumes import pull_grid, pull_image
from igrt.worker.jobs.fraction import Propagate, Segment
from igrt.worker.jobs.loading import LoadContours

DRAW_ON, SEGMENTER_FILE = "DrawOn", "SegmenterFile"
_NOTHING_FOUND = "No organ of the head and neck was found in this image."
IMAGES = {CONVERTED: "Converted MVCT", MVCT: "Raw MVCT"}
REFERENCE_WARNING = "You are editing the reference on the planning CT. Every Dice is measured against it."


def get_daily_contours(case: MvctCase) -> StructureSet:
    """Return the daily contours in the MVCT's coordinates."""
    return get_contours_on_volume(case.require_node(CONTOURS), case.require_node(MVCT))


def get_contours_on_volume(node: Node, volume: Node) -> StructureSet:
    contours, matrix = pull_structures(node), get_transform_between_nodes(node, volume)
    structures = [each.apply_matrix(matrix) for each in contours.structures]
    return replace(contours, structures=structures, grid=pull_grid(volume))


def get_planning_contours(case: MvctCase) -> StructureSet:
    """Return only the planning structures that the daily contours also have, since a clinical plan has dozens."""
    node, planning = case.require_node(PLANNING_CONTOURS), pull_grid(case.require_node(PLANNING))
    contours = pull_structures(node, _get_reference_keys(case))
    if not contours.structures:
        raise IgrtError("The plan has no structure named like today's. Name its parotids in step 1.")
    contours.check_belongs_to(planning, "the planning CT")
    return replace(contours, grid=planning)


def list_edited_references(case: MvctCase) -> list[str]:
    """Return the match keys of the scored planning structures that have changed since they were loaded."""
    keys = _get_reference_keys(case)
    return [keys[segment_id] for segment_id in list_edited_segments(case.require_node(PLANNING_CONTOURS), keys)]


def _get_reference_keys(case: MvctCase) -> dict[str, str]:
    """Return, by segment ID, the match keys of the planning structures that the daily contours also have."""
    daily_keys = set(map(get_match_key, get_segment_names(case.require_node(CONTOURS)).values()))
    names = get_segment_names(case.require_node(PLANNING_CONTOURS))
    return {segment_id: key for segment_id, name in names.items() if (key := get_match_key(name)) in daily_keys}


def get_segmenter_path(case: MvctCase) -> Path | None:
    return Path(path) if (path := case.get_setting(SEGMENTER_FILE)) else None


@dataclass
class ContouringStep(Step):
    editing: EditingStep

    @property
    def is_editing_reference(self) -> bool:
        return self.get_image_role() == PLANNING

    def get_image_role(self) -> str:
        """The reference can be edited only while the planning CT is the only image in view."""
        role = self.case.get_setting(DRAW_ON, CONVERTED)
        if role == PLANNING and not self.views.is_shown_alone(self.case.get_node(PLANNING)):
            role = CONVERTED
        return MVCT if role == CONVERTED and self.case.get_node(CONVERTED) is None else role

    def get_edited_nodes(self) -> tuple[Node | None, Node | None]:
        """Return the segmentation and the image for an editor."""
        role = self.get_image_role()
        return self.case.get_node(PLANNING_CONTOURS if role == PLANNING else CONTOURS), self.case.get_node(role)

    def show_editing_image(self) -> None:
        segmentation, image = self.get_edited_nodes()
        if segmentation is not None and image is not None:
            self.views.show_volume(image)

    def select_image(self, role: str) -> None:
        """Show one of ``IMAGES`` or the planning CT, with both parotids ready to be drawn on it."""
        image = self.case.require_node(role)
        if role == PLANNING:
            get_validated_registration(self.case)
            if self.case.get_node(PLANNING_CONTOURS) is None:
                node = add_segmentation(self.case.scene, "Planning contours", image)
                add_parotids(node)
                self.case.select_input(PLANNING_CONTOURS, node)
        else:
            self._ensure_contours()
        self.case.set_setting(DRAW_ON, role)
        self.views.show_volume(image)

    def show_daily_image(self) -> None:
        """Show the raw MVCT if the user has chosen it, and otherwise the converted one."""
        is_raw = self.case.get_setting(DRAW_ON) == MVCT or not self.case.get_node(CONVERTED)
        self._ensure_contours()
        if self.case.get_setting(DRAW_ON) == PLANNING:
            self.case.set_setting(DRAW_ON, CONVERTED)
        self.views.show_volume(self.case.require_node(MVCT if is_raw else CONVERTED))

    def toggle_reference_editing(self) -> None:
        """Ask before editing the reference, or return to today's contours."""
        if self.is_editing_reference:
            self.show_daily_image()
            return
        get_validated_registration(self.case)
        question = "Editing the reference changes every Dice. The plan's own file is not changed."
        self.jobs.ask_question(question, ["Edit the reference"], lambda _: self.select_image(PLANNING))

    def propagate(self, rigid: bool = False) -> None:
        """Fill today's structures from the plan's structures of the same names."""
        transform = get_validated_registration(self.case)
        self.case.require_node(PLANNING_CONTOURS)
        self._ensure_contours()
        job = Propagate(
            mvct=pull_image(self.case.get_best_mvct()),
            planning=pull_image(self.case.require_node(PLANNING)),
            contours=get_planning_contours(self.case),
            transform=transform,
            rigid=rigid,
            force=True,
        )
        self.jobs.start_job(job, self._confirm_replacement)

    def segment_daily_image(self) -> None:
        """Contour today's image with the network. A structure that it does not find is left as it is."""

        def offer_found(contours: StructureSet) -> None:
            if found := [each for each in contours.structures if each.voxels.size]:
                self._confirm_replacement(replace(contours, structures=found))
            else:
                self.jobs.set_status_message(_NOTHING_FOUND)

        is_raw = self.get_image_role() == MVCT
        image = self.case.require_node(MVCT) if is_raw else self.case.get_best_mvct()
        self.jobs.start_job(Segment(image=pull_image(image), model_path=get_segmenter_path(self.case)), offer_found)

    def segment_plan(self) -> None:
        """Add the structures that the plan lacks. Its other contours are the clinic's, and are never replaced."""
        image = pull_image(self.case.require_node(PLANNING))
        self.jobs.start_job(Segment(image=image, model_path=get_segmenter_path(self.case)), self._complete_plan)

    def open_contours(self, path: Path) -> None:
        """Load daily contours that were drawn elsewhere."""
        job = LoadContours(path=path, grid=pull_grid(self.case.require_node(MVCT)), role="MVCT")
        self.jobs.start_job(job, self._confirm_replacement)

    def _complete_plan(self, contours: StructureSet) -> None:
        node = self.case.get_node(PLANNING_CONTOURS)
        keys = {get_match_key(name): key for key, name in get_segment_names(node).items()} if node else {}
        found = [each for each in contours.structures if each.voxels.size]
        missing = [
            each
            for each in found
            if each.name not in keys or not pull_structures(node, [keys[each.name]]).structures[0].voxels.size
        ]
        if not missing:
            self.jobs.set_status_message("The plan already has these structures." if found else _NOTHING_FOUND)
            return
        if node is None:
            node = add_segmentation(self.case.scene, "Planning contours", self.case.require_node(PLANNING))
        assert contours.grid is not None
        with self.editing.record_change() if self.is_editing_reference else nullcontext():
            for structure in missing:
                push_structure(node, structure, get_index_to_physical(contours.grid), keys.get(structure.name))
        self.case.select_input(PLANNING_CONTOURS, node)
        names = [each.name for each in missing]
        notes = [note for note in contours.notes if any(name in note for name in names)]
        self.jobs.set_status_message(f"Added to the plan: {', '.join(names)}. Review them on the planning CT.", *notes)

    def _ensure_contours(self) -> None:
        if self.case.get_node(CONTOURS) is None:
            node = add_segmentation(self.case.scene, "Today's contours", self.case.require_node(MVCT))
            add_parotids(node)
            self.case.add_result(CONTOURS, node)

    def _confirm_replacement(self, contours: StructureSet) -> None:
        """The question follows the job, because the user may have drawn while the job ran."""
        self._ensure_contours()
        incoming_keys = {get_match_key(structure.name) for structure in contours.structures}
        manual_names = [
            structure.name
            for structure in pull_structures(self.case.require_node(CONTOURS)).structures
            if get_match_key(structure.name) in incoming_keys
            and structure.voxels.size
            and not is_automatic(structure.origin)
        ]
        if manual_names:
            question = f"This would replace what was drawn in {', '.join(manual_names)}."
            self.jobs.ask_question(question, ["Replace it"], lambda _: self._replace_segments(contours))
        else:
            self._replace_segments(contours)

    def _replace_segments(self, contours: StructureSet) -> None:
        node = self.case.require_node(CONTOURS)
        node.SetAndObserveTransformNodeID(self.case.require_node(MVCT).GetTransformNodeID())
        self.show_daily_image()  # first, because an editor forgets its history when its image changes
        keys = {get_match_key(name): key for key, name in get_segment_names(node).items()}
        with self.editing.record_change():
            for structure in select_structures(contours, [each.name for each in contours.structures]).structures:
                push_structure(
                    node, structure, get_index_to_physical(contours.grid), keys.get(get_match_key(structure.name))
                )
        self.jobs.set_status_message("Review the contours on every slice.", *contours.notes)
