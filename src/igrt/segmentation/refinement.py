"""From coarse probabilities to a contour on the image's own voxels."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.geometry import create_grid, get_index_to_physical, set_geometry, shift_origin, transform_points
from igrt.core.hounsfield import AIR_HU
from igrt.core.orientation import Orientation
from igrt.core.structures import Structure
from igrt.segmentation.inference import OrganProbabilities

_MARGIN_VOXELS = 3
_MIN_COMPONENT_CC = 0.3
_MIN_COMPONENT_RATIO = 0.15  # a short scan shows the two sides of the mandible apart
_MAX_FINE_PIXEL_MM = 2
_DENOISING_MM = 1.1
_SNAP_RADIUS_MM = 3.5
_SMOOTHING_MM = 1.0
_SOFT_TISSUE_RANGE_HU = (-280, 170)  # relative to the organ's median, so that it holds on any scanner
# For the guided filter: the window about the organ's median, and the smallest contrast that counts as an edge.
_EDGE_MODELS_HU = {"Parotid": ((-110, 80), 14), "Bone_Mandible": ((-500, 0), 60)}


@dataclass(frozen=True, eq=False)
class OrganMap:
    """One organ's probability in a box of an image, both as axial arrays."""

    name: str
    probability: np.ndarray
    hu: np.ndarray
    matrix: np.ndarray
    """From the indices of the arrays to LPS."""

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.matrix[:3, :3], axis=0)[::-1]


def extract_organ(probabilities: OrganProbabilities, name: str, image: sitk.Image) -> OrganMap | None:
    """Return the main components of organ ``name`` on the voxels of ``image``, or None if it was not found."""
    probability = probabilities.get_probability(name)
    found = Structure.from_mask(name, probability > 0.5, probabilities.matrix)
    if found.volume_cc < _MIN_COMPONENT_CC:
        return None
    box = tuple(
        slice(max(span.start - _MARGIN_VOXELS, 0), span.stop + _MARGIN_VOXELS)
        for span in found.get_box(probabilities.matrix)
    )
    probability = probability[box]
    labels, _ = ndimage.label(probability > 0.5, np.ones((3, 3, 3)))
    sizes = np.bincount(labels.ravel())[1:]
    is_kept = sizes >= sizes.max() * (1 if name.startswith("Parotid") else _MIN_COMPONENT_RATIO)
    is_near = ndimage.maximum_filter(np.r_[False, is_kept][labels], 2 * _MARGIN_VOXELS - 1)
    support = Structure.from_mask(name, is_near, shift_origin(probabilities.matrix, [span.start for span in box[::-1]]))
    probability = np.where(is_near & np.r_[True, is_kept][labels], probability, 0)
    source = set_geometry(
        sitk.GetImageFromArray(probability), shift_origin(probabilities.matrix, [span.start for span in box[::-1]])
    )

    hu, matrix = crop_axial(image, support.corners)
    if not hu.size:
        return None
    grid = create_grid(hu.shape[::-1], matrix)
    resampled = sitk.Resample(source, grid, sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32, True)
    return OrganMap(name, sitk.GetArrayFromImage(resampled), hu, matrix)


def crop_axial(image: sitk.Image, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the axial voxels in the bounding box of the LPS ``points``, and their index-to-physical matrix."""
    orientation = Orientation.from_image(image)
    matrix = orientation.get_axial_matrix(get_index_to_physical(image), image.GetSize())
    indices = transform_points(np.linalg.inv(matrix), points).round(3)
    low, high = np.ceil(indices.min(0)).astype(int).clip(0), (np.floor(indices.max(0)).astype(int) + 1).clip(0)
    voxels = orientation.to_axial(sitk.GetArrayViewFromImage(image))[tuple(map(slice, low[::-1], high[::-1]))]
    return voxels.astype(np.float32).clip(AIR_HU, 3000), shift_origin(matrix, low)


def snap_to_edges(organ: OrganMap) -> np.ndarray:
    """Return the probability, moved to nearby edges of the image by a guided filter (He et al. 2013)."""
    edge_model = _EDGE_MODELS_HU.get(organ.name.removesuffix("_L").removesuffix("_R"))
    core = organ.probability > 0.5
    if edge_model is None or organ.spacing[1:].max() > _MAX_FINE_PIXEL_MM or not core.any():
        return organ.probability
    hu = _blur_slices(organ.hu, _DENOISING_MM, organ)
    window_hu, contrast_hu = edge_model
    guide = np.clip(hu - np.median(hu[core]), *window_hu) / contrast_hu

    def average_locally(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(values, (1, *(2 * np.round(_SNAP_RADIUS_MM / organ.spacing[1:]).astype(int) + 1)))

    mean_guide, mean_probability = average_locally(guide), average_locally(organ.probability)
    covariance = average_locally(guide * organ.probability) - mean_guide * mean_probability
    slope = covariance / (average_locally(guide**2) - mean_guide**2 + 1)
    filtered = average_locally(slope) * guide + average_locally(mean_probability - slope * mean_guide)
    # Where the image has no edge, the filter only blurs. Adding that loss back keeps the network's outline there.
    snapped = filtered + organ.probability - average_locally(mean_probability)
    return _blur_slices(snapped, _SMOOTHING_MM, organ)


def create_mask(organ: OrganMap, probability: np.ndarray) -> np.ndarray:
    """Return the contour of ``probability`` without holes and, for soft tissue at full resolution, bone or air."""
    mask = probability > 0.5
    if organ.spacing[1:].max() > _MAX_FINE_PIXEL_MM or not mask.any():
        return mask
    in_plane = ndimage.generate_binary_structure(3, 1) * np.array([False, True, False])[:, None, None]
    if organ.name != "Bone_Mandible":
        hu = _blur_slices(organ.hu, _DENOISING_MM, organ)
        low, high = np.median(hu[mask]) + np.array(_SOFT_TISSUE_RANGE_HU)
        is_soft_tissue = (hu > low) & (hu < high)
        mask = (_blur_slices((mask & is_soft_tissue).astype(np.float32), _SMOOTHING_MM, organ) > 0.5) & is_soft_tissue
    # An enclosed vessel with contrast agent belongs to the gland, and marrow to the mandible.
    labels, _ = ndimage.label(~np.pad(mask, ((0, 0), (1, 1), (1, 1))), in_plane)
    mask = (labels != labels[:, :1, :1])[:, 1:-1, 1:-1]
    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(labels.ravel())[1:]
    return np.r_[False, sizes >= _MIN_COMPONENT_RATIO * sizes.max(initial=0)][labels]


def _blur_slices(values: np.ndarray, sd_mm: float, organ: OrganMap) -> np.ndarray:
    return ndimage.gaussian_filter(values, (0, *sd_mm / organ.spacing[1:]), truncate=2.5)
