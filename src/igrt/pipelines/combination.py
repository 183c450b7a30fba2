"""Checking, and optionally correcting, propagated contours with the segmenter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from igrt.contours.propagation import warp_contours
from igrt.contours.registration.sampling import crop_image
from igrt.core.deformation import Deformation
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.core.structures import StructureSet
from igrt.segmentation.fusion import combine_contours

if TYPE_CHECKING:
    from igrt.segmentation.inference import OrganSegmenter

_CONTEXT_MM = 70


@dataclass(frozen=True, eq=False)
class ContourCombiner:
    """Holds the network's contours of one plan, which all fractions share."""

    segmenter: "OrganSegmenter"
    planning: sitk.Image
    corrects: bool = False
    """False gives only the warnings."""

    def combine(
        self, propagated: StructureSet, image: sitk.Image, rigid_matrix: np.ndarray, deformation: Deformation | None
    ) -> tuple[StructureSet, dict[str, str]]:
        """Return the contours with their parotids combined if ``corrects``, and warnings by structure name."""
        glands = {
            each.name: each for each in propagated.structures if each.name in DEFAULT_STRUCTURES and each.voxels.size
        }
        if not glands:
            return propagated, {}
        expected = warp_contours(self._planned, image, rigid_matrix, deformation)
        corners = [each.corners for each in expected.structures if each.voxels.size]
        if not corners:
            return propagated, {}
        crop = crop_image(image, np.concatenate(corners), _CONTEXT_MM)
        observed = self._segment_parotids(crop).resample_to_grid(image)
        combinations = {
            name: combine_contours(glands[name], planned, today, image)
            for name, planned, today in zip(DEFAULT_STRUCTURES, expected.structures, observed.structures, strict=True)
            if name in glands
        }
        structures = [
            combinations[each.name].structure if each.name in glands else each for each in propagated.structures
        ]
        warnings = {name: combination.warning for name, combination in combinations.items() if combination.warning}
        return (replace(propagated, structures=structures) if self.corrects else propagated), warnings

    @cached_property
    def _planned(self) -> StructureSet:
        return self._segment_parotids(self.planning)

    def _segment_parotids(self, image: sitk.Image) -> StructureSet:
        from igrt.segmentation.automatic import segment  # Slicer's own process imports this module

        return segment(image, DEFAULT_STRUCTURES, self.segmenter)
