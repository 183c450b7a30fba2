"""Image quality before and after a conversion, as docs/methods.md defines it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.conversion import metrics
from igrt.conversion.checks import check_hounsfield, check_mvct, check_planning_ct
from igrt.core.correction import Correction
from igrt.core.geometry import create_image_like, is_same_grid
from igrt.core.header import (
    FRAME,
    check_same_patient,
    get_correction,
    get_header,
    has_conflict,
    is_megavoltage,
    set_header,
)
from igrt.core.hounsfield import AIR_HU, MIN_HU, PAPER_WINDOW_HU
from igrt.core.orientation import Orientation
from igrt.core.provenance import Source, identify_conversion_model, identify_image
from igrt.errors import IgrtError, SafetyCheckError
from igrt.progress import Progress, ignore_progress

HISTOGRAM_EDGES_HU = np.arange(-300.5, 400, 5)
_TISSUES_HU = {"air": (-1100, -900), "fat": (-160, -45), "muscle": (15, 110), "bone": (350, 4000)}
_MAX_TISSUE_DEVIATION_HU = 45
_MAX_SLICE_COUNT = 64
_MIN_TISSUE_VOXEL_COUNT = 20

type Figures = dict[str, float | None]


@dataclass(frozen=True)
class Quality:
    figures: dict[str, Figures]
    """For ``mvct``, ``converted`` and any ``reference``. None means undefined."""
    histograms: dict[str, np.ndarray]
    pictures: dict[str, np.ndarray]
    """The central slice of each image, and of the ``dig`` map."""
    pixel_mm: tuple[float, ...]
    slices: int
    correction: Correction | None = None
    sources: Sequence[Source] = ()


def measure_quality(
    mvct: sitk.Image,
    converted: sitk.Image,
    reference: sitk.Image | None = None,
    transform: sitk.Transform | None = None,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Quality:
    """Return the quality metrics of ``mvct``, ``converted`` and the optional ``reference`` kVCT.

    ``transform`` maps MVCT points to reference points. Without it, ``reference`` must already be registered.
    """
    images = {"mvct": mvct, "converted": converted}
    if reference is not None:
        images["reference"] = reference
    for name, image in images.items():
        check_hounsfield(image, "The MVCT" if name == "mvct" else f"The {name} image")
        check_same_patient(get_header(mvct), get_header(image), f"The MVCT and the {name} image", force)
    if not force:
        check_mvct(mvct, "The MVCT")
        if is_megavoltage(get_header(converted)):
            raise SafetyCheckError("The converted image is a raw MVCT according to its header. Give the conversion.")
        if reference is not None:
            check_planning_ct(reference, "The reference")
    if not is_same_grid(mvct, converted):
        raise IgrtError("The converted image is not on the MVCT's grid. Give the conversion of this MVCT.")
    sources = [identify_image("MVCT", mvct), identify_conversion_model(get_header(converted))]
    if reference is not None:
        sources.append(identify_image("Reference kVCT", reference))
    mvct = select_measured_slices(mvct)
    images |= {"mvct": mvct, "converted": select_measured_slices(converted)}
    if reference is not None:
        images["reference"] = _resample_reference(reference, mvct, transform)

    orientation = Orientation.from_image(mvct)
    stacks = {name: orientation.to_axial(sitk.GetArrayViewFromImage(image)) for name, image in images.items()}
    # The union of both bodies, so that erased tissue and added tissue are both measured.
    body = metrics.compute_body_mask(np.maximum(stacks["mvct"], stacks["converted"]))
    if not body.any():
        raise IgrtError("The MVCT and the converted image contain only air. Choose a scan that contains a body.")
    body_box = ndimage.find_objects(body.any(0).astype(int))[0]
    box = (slice(None), *(slice(max(span.start - 8, 0), span.stop + 8) for span in body_box))
    stacks = {name: stack[box].astype(np.float32) for name, stack in stacks.items()}
    body = body[box]
    if min(body.shape[1:]) < 7:
        raise IgrtError(f"The slices must have at least 7 x 7 pixels, got {body.shape[2]} x {body.shape[1]}.")
    covered = body & np.isfinite(stacks.get("reference", 0))
    if not covered.any():
        raise IgrtError("The reference does not overlap the MVCT. Give the transform between the two scans.")
    if reference is not None:
        stacks["reference"] = np.nan_to_num(stacks["reference"], nan=AIR_HU)

    # Tissues are segmented in the reference, if there is one, so that the masks do not depend on the conversion.
    segmented_image = ndimage.uniform_filter(stacks.get("reference", stacks["converted"]), (1, 3, 3))
    tissues = {
        tissue: ndimage.minimum_filter((segmented_image >= low) & (segmented_image <= high), (1, 3, 3))
        & (covered | (tissue == "air"))
        for tissue, (low, high) in _TISSUES_HU.items()
    }
    for tissue in ("fat", "muscle"):
        tissues[tissue] = _exclude_moved_tissue(tissues[tissue], stacks["mvct"])
    figures = {}
    for index, (name, stack) in enumerate(stacks.items()):
        progress(index / len(stacks), "Measuring image quality")
        figures[name] = _compute_no_reference_metrics(stack, covered if name == "reference" else body, tissues)
        if reference is not None and name != "reference":
            figures[name] |= _compute_full_reference_metrics(stack, stacks["reference"], covered)
    dig = np.stack([metrics.compute_dig_map(*pair) for pair in zip(stacks["mvct"], stacks["converted"], strict=True)])
    figures["converted"]["dig"] = float(dig[body].mean())
    return Quality(
        figures=figures,
        histograms={
            name: np.histogram(stack[covered], HISTOGRAM_EDGES_HU)[0] / covered.sum() for name, stack in stacks.items()
        },
        pictures={name: stack[len(stack) // 2] for name, stack in (stacks | {"dig": dig}).items()},
        pixel_mm=orientation.spacing[1:],
        slices=len(body),
        correction=get_correction(get_header(converted)),
        sources=sources,
    )


def select_measured_slices(image: sitk.Image) -> sitk.Image:
    """Return the axial slices to measure. A long scan is subsampled, starting at its inferior end."""
    orientation = Orientation.from_image(image)
    axis = 2 - orientation.axes[0]
    slice_count = image.GetSize()[axis]
    step = -(-slice_count // _MAX_SLICE_COUNT)
    start = (slice_count - 1) % step if orientation.reversed[0] else 0
    spans = [slice(None)] * 3
    spans[axis] = slice(start, None, step)
    return set_header(image[tuple(spans)], get_header(image)) if step > 1 else image


def compute_difference(mvct: sitk.Image, converted: sitk.Image) -> sitk.Image:
    """Return ``converted`` minus ``mvct``, in HU. Padding counts as air."""
    raw = np.maximum(sitk.GetArrayViewFromImage(mvct), MIN_HU, dtype=np.float32)
    return create_image_like(sitk.GetArrayViewFromImage(converted) - raw, mvct)


def _resample_reference(reference: sitk.Image, mvct: sitk.Image, transform: sitk.Transform | None) -> sitk.Image:
    """Return ``reference`` on the grid of ``mvct``, with NaN outside the reference scan."""
    if transform is None and has_conflict(get_header(reference), get_header(mvct), FRAME):
        raise IgrtError("The reference is in another frame of reference than the MVCT. Give the transform.")
    return sitk.Resample(reference, mvct, transform or sitk.Transform(), sitk.sitkLinear, np.nan, sitk.sitkFloat32)


def _exclude_moved_tissue(region: np.ndarray, mvct: np.ndarray) -> np.ndarray:
    """Return ``region`` without voxels where the MVCT shows another tissue, so that motion is not counted as noise."""
    smoothed = ndimage.uniform_filter(mvct, (1, 5, 5))
    return (
        region & (np.abs(smoothed - np.median(smoothed[region])) < _MAX_TISSUE_DEVIATION_HU) if region.any() else region
    )


def _compute_no_reference_metrics(stack: np.ndarray, body: np.ndarray, tissues: dict[str, np.ndarray]) -> Figures:
    rng = np.random.default_rng(0)
    figures: Figures = {
        "nselfssim": float(np.stack([metrics.compute_nselfssim_map(plane, rng) for plane in stack])[body].mean())
    }
    tissue_hu = {tissue: stack[mask] for tissue, mask in tissues.items() if mask.sum() >= _MIN_TISSUE_VOXEL_COUNT}
    for tissue in tissues:
        figures[f"{tissue}_mean_hu"] = float(tissue_hu[tissue].mean()) if tissue in tissue_hu else None
        figures[f"{tissue}_sd_hu"] = float(tissue_hu[tissue].std()) if tissue in tissue_hu else None
    figures["contrast_to_noise"] = None
    if {"fat", "muscle"} <= set(tissue_hu) and (
        noise := np.sqrt((tissue_hu["fat"].var() + tissue_hu["muscle"].var()) / 2)
    ):
        figures["contrast_to_noise"] = float((tissue_hu["muscle"].mean() - tissue_hu["fat"].mean()) / noise)
    return figures


def _compute_full_reference_metrics(stack: np.ndarray, reference: np.ndarray, body: np.ndarray) -> Figures:
    low, high = PAPER_WINDOW_HU
    mean_squared_error = float(np.mean((stack[body].clip(low, high) - reference[body].clip(low, high)) ** 2))
    return {
        "mae_hu": float(np.abs(stack - reference)[body].mean()),
        "psnr_db": float(10 * np.log10((high - low) ** 2 / mean_squared_error)) if mean_squared_error else None,
        "ssim": float(
            np.stack([metrics.compute_ssim_map(*pair) for pair in zip(stack, reference, strict=True)])[body].mean()
        ),
    }
