"""The scans on which a segmenter is trained: label maps, scans without a head, and synthetic objects."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from igrt.core.hounsfield import AIR_HU
from igrt.core.structures import StructureSet
from igrt.io.volumes import read_volume
from igrt.segmentation.network import STRUCTURES, VOXEL_MM
from igrt.segmentation.resampling import resample_for_network
from igrt.simulation.head import create_head_phantom
from igrt.training.datasets.random_anatomy import Canvas
from igrt.training.datasets.target_scans import list_scans
from igrt.training.loop import seed_generators

MAX_CORD_CC = 100
"""A larger cord label is a planning structure that covers the back of the neck, as in a few OpenKBP patients."""
_CT_SUFFIX, _LABEL_SUFFIX = "_ct.nrrd", "_labels.nrrd"
_HEAD_STRUCTURES = np.isin(STRUCTURES, ("Parotid_L", "Parotid_R", "Brainstem", "Bone_Mandible"))


@dataclass(frozen=True, eq=False)
class LabelledScan:
    hu: np.ndarray
    """Indexed ``[superior, posterior, left]``."""
    spacing: tuple[float, ...]
    labels: np.ndarray
    """1 + the index in ``STRUCTURES``, or 0."""
    is_known: np.ndarray
    """For each structure, whether ``labels`` is valid. A structure that was not drawn is not background."""

    @classmethod
    def from_contours(cls, image: sitk.Image, contours: StructureSet) -> "LabelledScan":
        """Return the scan on the network's grid. Only structures with a name in ``STRUCTURES`` are used."""
        coarse = resample_for_network(image, torch.device("cpu"))
        labels = np.zeros(coarse.hu.shape, np.uint8)
        for structure in contours.structures:
            if structure.name in STRUCTURES:
                labels[structure.create_mask(coarse.grid)] = STRUCTURES.index(structure.name) + 1
        return cls(coarse.hu.nan_to_num(AIR_HU).short().numpy(), (VOXEL_MM,) * 3, labels, _find_drawn(labels))

    @classmethod
    def from_headless_scan(cls, hu: np.ndarray, is_known: np.ndarray = _HEAD_STRUCTURES) -> "LabelledScan":
        return cls(hu.astype(np.int16), (VOXEL_MM,) * 3, np.zeros(hu.shape, np.uint8), is_known)


def read_label_maps(directory: Path) -> tuple[list[LabelledScan], list[LabelledScan]]:
    """Return the pairs of ``NAME_ct.nrrd`` and ``NAME_labels.nrrd``, and the other scans, which must show no head."""
    labelled, headless = [], []
    for path in list_scans(directory):
        if path.name.endswith(_CT_SUFFIX):
            label_path = path.with_name(path.name.removesuffix(_CT_SUFFIX) + _LABEL_SUFFIX)
            image, label_image = (sitk.DICOMOrient(read_volume(each), "LPS") for each in (path, label_path))
            labels = sitk.GetArrayFromImage(label_image).astype(np.uint8)
            is_cord = labels == STRUCTURES.index("SpinalCord") + 1
            if is_cord.sum() * np.prod(image.GetSpacing()) / 1000 > MAX_CORD_CC:
                labels[is_cord] = 0
            scan = LabelledScan(sitk.GetArrayFromImage(image), image.GetSpacing()[::-1], labels, _find_drawn(labels))
            labelled.append(scan)
        elif not path.name.endswith(_LABEL_SUFFIX):
            coarse = resample_for_network(read_volume(path), torch.device("cpu"))
            headless.append(LabelledScan.from_headless_scan(coarse.hu.nan_to_num(AIR_HU).numpy()))
    return [scan for scan in labelled if scan.is_known.any()], headless


def create_synthetic_scans(seed: int, phantom_count: int = 24) -> list[LabelledScan]:
    """Return the synthetic head of the demo, and phantoms and random bodies that contain no organ."""
    scans = [LabelledScan.from_contours(*create_head_phantom(seed))]
    for index in range(phantom_count):
        rng = seed_generators(seed, 2, index)
        width = int(rng.integers(70, 130))
        canvas = Canvas(torch.empty((48, width, width)), VOXEL_MM, VOXEL_MM, rng)
        (canvas.paint_body if index % 2 else canvas.paint_uniform_phantom)()
        canvas.add_lesions()
        scans.append(LabelledScan.from_headless_scan(canvas.hu.numpy(), np.ones(len(STRUCTURES), bool)))
    return scans


def _find_drawn(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels.ravel(), minlength=len(STRUCTURES) + 1)[1 : len(STRUCTURES) + 1] > 0
