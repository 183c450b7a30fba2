"""Step 5: the planned dose in the planned contours and in today's, which follows each edit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from igrt.contours.pairing import find_structure
from igrt.core.dose import DOSE_CLOUD_NOTE, Dose, check_dose_values, check_planned_dose
from igrt.core.geometry import get_index_to_physical
from igrt.core.organs import get_standard_name
from igrt.core.structures import Structure
from igrt.core.transforms import get_transform_matrix
from igrt.dose.action_levels import get_main_metric, is_target
from igrt.dose.dvh import Dvh, compute_dvh
from igrt.errors import IgrtError
from igrt.report.tables import Row
from igrt.scene.case import DOSE, DOSE_TABLE, PLANNING
from igrt.scene.coordinates import Node
from igrt.scene.segmentations import compute_checksum
from igrt.scene.steps.base import Step
from igrt.scene.steps.contouring import get_daily_contours, get_planning_contours
from igrt.scene.steps.registration import get_validated_registration
from igrt.scene.tables import add_table, fill_table
from igrt.scene.volumes import pull_grid, pull_image

_SAMPLE_COUNT = 20_000
_CURVE_POINT_COUNT = 120


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    colour: Sequence[float]
    is_planned: bool
    doses_gy: np.ndarray
    volume_percents: np.ndarray


@dataclass
class DoseStep(Step):
    rows: Sequence[Row] = ()
    curves: Sequence[Curve] = ()
    note: str = ""
    _dose: tuple[tuple[Node, int], Dose] | None = None
    _histograms: dict[object, Dvh] = field(default_factory=dict)

    def update_table(self) -> None:
        """Recompute what has changed. If the dose is undefined, empty the table, so that no stale value is shown."""
        self.rows, self.curves, self.note = [], [], ""
        if (node := self.case.get_node(DOSE)) is not None:
            try:
                self._compute_figures(self._get_dose(node))
            except IgrtError as reason:
                self.rows, self.curves, self.note = [], [], str(reason)
        if self.rows and self.case.get_node(DOSE_TABLE) is None:
            self.case.set_node(DOSE_TABLE, add_table(self.case.scene, "Dose"))
        if (table := self.case.get_node(DOSE_TABLE)) is not None:
            fill_table(table, self.rows)

    def _get_dose(self, node: Node) -> Dose:
        version = (node, node.GetImageData().GetMTime() if node.GetImageData() else 0)
        if self._dose is None or self._dose[0] != version:
            dose = Dose(sitk.Cast(pull_image(node), sitk.sitkFloat32))
            check_dose_values(dose.values, "The selected dose")
            self._dose, self._histograms = (version, dose), {}
        return self._dose[1]

    def _compute_figures(self, dose: Dose) -> None:
        try:
            to_plan = get_transform_matrix(get_validated_registration(self.case))
            planned, daily = get_planning_contours(self.case), get_daily_contours(self.case)
        except IgrtError:  # the Dice table gives the reason
            return
        check_planned_dose(dose, pull_grid(self.case.require_node(PLANNING)), force=True)
        if self.case.require_node(DOSE).GetTransformNodeID() != self.case.require_node(PLANNING).GetTransformNodeID():
            raise IgrtError("The dose has been moved away from the planning CT. Register again.")
        assert daily.grid is not None
        to_index = np.linalg.inv(to_plan @ get_index_to_physical(daily.grid))
        previous, self._histograms = self._histograms, {}

        def get_histogram(structure: Structure) -> Dvh:
            key = (compute_checksum(structure), structure.voxels.shape, structure.matrix.tobytes(), structure.name)
            self._histograms[key] = previous.get(key) or compute_dvh(dose, structure, sample_count=_SAMPLE_COUNT)
            return self._histograms[key]

        rows, curves, notes = [], [], [f"For a whole course on today's anatomy. {DOSE_CLOUD_NOTE}"]
        for index, today in enumerate(daily.structures):
            if not today.voxels.size or (reference := find_structure(planned, today.name)) is None:
                continue
            name, reference = (
                get_standard_name(today.name) or today.name,
                reference.clip_to_scan(to_index, daily.grid.GetSize()),
            )
            if not reference.voxels.size:
                continue
            metric = get_main_metric(name, is_target(reference))
            histograms = get_histogram(reference), get_histogram(today.apply_matrix(to_plan))
            planned_gy, today_gy = (each.compute_metric(metric) for each in histograms)
            notes += [histograms[1].note, f"{name}: only the scanned part." if reference.cut else ""]
            if planned_gy is not None and today_gy is not None:
                values = {
                    "Plan Gy": f"{planned_gy:.1f}",
                    "Today Gy": f"{today_gy:.1f}",
                    "Change": f"{today_gy - planned_gy:+z.1f}",
                }
                rows.append({"Structure": name, "Metric": metric.name} | values)
                curves += [
                    Curve(name, today.get_colour(index), is_planned, *dvh.sample_curve(_CURVE_POINT_COUNT))
                    for is_planned, dvh in zip((True, False), histograms, strict=True)
                ]
        self.rows, self.curves, self.note = rows, curves, " ".join(filter(None, notes)) if rows else ""
