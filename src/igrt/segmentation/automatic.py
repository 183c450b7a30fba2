"""Automatic contours of one scan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from igrt.conversion.checks import check_hounsfield
from igrt.core.geometry import get_grid, get_index_to_physical
from igrt.core.header import get_identity_fields
from igrt.core.organs import SEGMENTED_STRUCTURES, parse_segmented_names
from igrt.core.origin import Origin, format_origin
from igrt.core.scan_digest import identify_scan
from igrt.core.structures import Structure, StructureSet
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.segmentation.heap import trim_heap
from igrt.segmentation.inference import OrganSegmenter
from igrt.segmentation.plausibility import is_cut_by_scan, list_warnings, remove_implausible
from igrt.segmentation.refinement import create_mask, extract_organ, snap_to_edges


def segment(
    image: sitk.Image,
    structures: Sequence[str] = (),
    segmenter: OrganSegmenter | None = None,
    progress: Progress = ignore_progress,
) -> StructureSet:
    """Contour the organs of a head and neck, as a starting point for editing.

    Args:
        image: A raw MVCT, a converted one or a kVCT, in HU and in any orientation.
        structures: By default, both parotids, the brainstem, the spinal cord and the mandible.
        segmenter: By default, the bundled model on the fastest device.
        progress: Called with the completed fraction and the current step.

    Returns:
        The contours on the grid of ``image``. A structure that was not found is empty. ``notes`` lists what to check.

    Raises:
        IgrtError: ``image`` is not a 3D CT in HU, or the model does not contour one of ``structures``.
    """
    names = parse_segmented_names(structures)
    check_hounsfield(image, "The image")
    segmenter = segmenter or OrganSegmenter()
    probabilities = segmenter.predict_organs(image, scale_progress(progress, 0, 0.8))
    trim_heap()
    origin, lattice = format_origin(Origin.SEGMENTED, segmenter.name), get_index_to_physical(image)
    found, confidences = [], {}
    for name in SEGMENTED_STRUCTURES:  # the other organs show whether the requested ones are plausible
        if (organ := extract_organ(probabilities, name, image)) is not None:
            mask = create_mask(organ, snap_to_edges(organ)) if name in names else organ.probability > 0.5
            structure = Structure.from_mask(name, mask, organ.matrix, origin)
            found.append(replace(structure, cut=is_cut_by_scan(structure, image), roi_type="ORGAN"))
            confidences[name] = float(2 * organ.probability[mask].sum() / (organ.probability.sum() + mask.sum() + 1e-9))
    found = remove_implausible(found)
    by_name = {each.name: each.resample_to_lattice(lattice) for each in found if each.name in names}
    results = [by_name.get(name, Structure(name, np.zeros((0, 0, 0), bool), lattice, origin)) for name in names]
    trim_heap()
    progress(1, "Segmented")
    header = get_identity_fields(identify_scan(image))
    return StructureSet(results, get_grid(image), header, list_warnings(found, confidences, names))
