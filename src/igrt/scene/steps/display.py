"""How images and contours are shown: the window, which contours are visible, and the legend."""

from dataclasses import dataclass

import numpy as np
import slicer

from igrt.core.hounsfield import WINDOW_PRESETS_HU
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key
from igrt.errors import IgrtError
from igrt.scene.case import CONTOURS, DOSE, PLANNING_CONTOURS, TRANSFORM
from igrt.scene.coordinates import Node
from igrt.scene.isodoses import add_isodose_models, list_isodoses
from igrt.scene.segmentations import get_segment_names
from igrt.scene.steps.base import Step
from igrt.scene.steps.contouring import ContouringStep
from igrt.scene.steps.conversion import DIFFERENCE_WINDOW_HU, SHOW_DIFFERENCE
from igrt.scene.steps.session import SessionStep
from igrt.scene.views import ViewMode

_SHOW_REFERENCE, _SHOW_ISODOSES = "ShowReference", "ShowIsodoses"
_REFERENCE_COLOUR = (1.0, 1.0, 0.0)
_WIDTH_RANGE_HU, _LEVEL_RANGE_HU = (10, 6000), (-1100, 3000)

type Colour = tuple[float, ...]


@dataclass(frozen=True)
class LegendEntry:
    label: str
    colours: tuple[Colour, ...] = ()
    """One colour, or the ends of a scale."""
    is_outline: bool = False


@dataclass
class DisplayStep(Step):
    contouring: ContouringStep
    session: SessionStep
    _are_contours_hidden = False
    _applied_state: object = None
    _isodoses: tuple[Node | None, list[Node]] | None = None
    """The dose, and its models."""

    @property
    def is_window_locked(self) -> bool:
        return self.session.readings is not None and self.session.readings.study.design.lock_window

    @property
    def is_reference_requested(self) -> bool:
        return bool(self.case.get_setting(_SHOW_REFERENCE))

    @property
    def are_isodoses_requested(self) -> bool:
        return bool(self.case.get_setting(_SHOW_ISODOSES))

    def request_isodoses(self, are_shown: bool) -> None:
        self.case.set_setting(_SHOW_ISODOSES, "yes" if are_shown else "")
        self.update_contours()

    def get_window_level(self) -> tuple[int, int]:
        low, high = self.views.get_window()
        return round(high - low), round((low + high) / 2)

    def set_window_level(self, width_hu: float, level_hu: float) -> None:
        if self.is_window_locked:
            raise IgrtError("This study has locked the window and level.")
        width_hu, level_hu = np.clip(width_hu, *_WIDTH_RANGE_HU), np.clip(level_hu, *_LEVEL_RANGE_HU)
        self.views.set_window((level_hu - width_hu / 2, level_hu + width_hu / 2))

    def select_window_preset(self, name: str) -> None:
        low, high = WINDOW_PRESETS_HU[name]
        self.set_window_level(high - low, (low + high) / 2)

    def get_window_preset(self) -> str:
        """Return the name of the current window, or an empty string."""
        return next((name for name, window in WINDOW_PRESETS_HU.items() if window == self.views.get_window()), "")

    def request_reference(self, is_shown: bool) -> None:
        """By default the reference is shown only in a fusion, because it would guide the drawing that it scores."""
        self.case.set_setting(_SHOW_REFERENCE, "yes" if is_shown else "")
        self.update_contours()

    def hide_contours(self, is_hidden: bool) -> None:
        self._are_contours_hidden = is_hidden
        self.update_contours()

    def update_contours(self) -> None:
        """Apply the display rules only if their outcome has changed, so that a change made in Slicer stays."""
        self._update_isodoses()
        daily = self.session.get_edited_nodes()[0] or self.case.get_node(CONTOURS)
        reference, is_editing_reference = self.case.get_node(PLANNING_CONTOURS), self.contouring.is_editing_reference
        is_daily_visible = not self._are_contours_hidden and not is_editing_reference
        is_reference_visible = not self._are_contours_hidden and self._is_reference_shown()
        scored_ids = _list_scored_segments(reference, daily) if reference else []
        visibility = (is_daily_visible, is_reference_visible, is_editing_reference)
        if (state := (daily, reference, visibility, scored_ids, self.case.selection_count)) == self._applied_state:
            return
        self._applied_state = state
        if daily is not None:
            daily.SetDisplayVisibility(is_daily_visible)
        if reference is not None:
            _style_reference(reference, scored_ids, is_editing_reference)
            reference.SetDisplayVisibility(is_reference_visible)

    def list_legend(self) -> list[LegendEntry]:
        entries = []
        if self.views.mode == ViewMode.FUSION:
            entries += [
                LegendEntry("Today (green)", ((0, 0.8, 0),)),
                LegendEntry("Plan (magenta)", ((0.8, 0, 0.8),)),
                LegendEntry("Agreement (grey)", ((0.5, 0.5, 0.5),)),
            ]
        elif self.views.mode == ViewMode.CHECKERBOARD:
            entries.append(LegendEntry("The squares alternate between today and the plan"))
        elif self.views.mode == ViewMode.SIDE_BY_SIDE and self.case.get_setting(SHOW_DIFFERENCE):
            label = "Difference: {:+} HU (black) to {:+} HU (white)".format(*DIFFERENCE_WINDOW_HU)
            entries.append(LegendEntry(label, ((0, 0, 0), (1, 1, 1))))
        if self._is_reference_shown() and not self.contouring.is_editing_reference:
            entries.append(LegendEntry("Reference (yellow outline)", (_REFERENCE_COLOUR,), is_outline=True))
        if (dose := self._get_shown_dose()) is not None:
            entries += [
                LegendEntry(f"{level_gy:g} Gy", (colour,), is_outline=True) for level_gy, colour in list_isodoses(dose)
            ]
        return entries

    def _get_shown_dose(self) -> Node | None:
        is_shown = self.are_isodoses_requested and self.case.get_node(TRANSFORM) is not None
        return self.case.get_node(DOSE) if is_shown else None

    def _update_isodoses(self) -> None:
        dose, (modelled_dose, models) = self._get_shown_dose(), self._isodoses or (None, [])
        if dose is not modelled_dose:
            for model in filter(slicer.vtkMRMLNode.GetScene, models):
                self.case.scene.RemoveNode(model)
            self._isodoses = dose, (models := add_isodose_models(self.case.scene, dose) if dose else [])
        for model in models:
            model.SetAndObserveTransformNodeID(dose and dose.GetTransformNodeID())
            model.SetDisplayVisibility(not self._are_contours_hidden)

    def _is_reference_shown(self) -> bool:
        if self.case.get_node(PLANNING_CONTOURS) is None or self.case.get_node(TRANSFORM) is None:
            return False
        is_fusion = self.views.mode in (ViewMode.FUSION, ViewMode.CHECKERBOARD)
        return is_fusion or self.is_reference_requested or self.contouring.is_editing_reference


def _list_scored_segments(reference: Node, daily: Node | None) -> list[str]:
    """Return the IDs of the segments that Dice uses, or all if there are none. A clinical plan has dozens."""
    keys = set(map(get_match_key, get_segment_names(daily).values() if daily else DEFAULT_STRUCTURES))
    names = get_segment_names(reference)
    return [key for key, name in names.items() if get_match_key(name) in keys] or list(names)


def _style_reference(node: Node, scored_ids: list[str], is_edited: bool) -> None:
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    modifying = display.StartModify()
    display.SetVisibility2DFill(is_edited)
    for key in get_segment_names(node):
        display.SetSegmentVisibility(key, is_edited or key in scored_ids)
        if is_edited:
            display.UnsetSegmentOverrideColor(key)
        else:
            display.SetSegmentOverrideColor(key, *_REFERENCE_COLOUR)
    display.EndModify(modifying)
