"""The output directory of a motion measurement: the path, the ITV, the summary images and a report."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib.figure import Figure
from PIL import Image

from igrt.conebeam.motion import Motion
from igrt.core.geometry import create_centred_grid, shift_origin
from igrt.core.hounsfield import AIR_HU, LUNG_WINDOW_HU
from igrt.core.provenance import identify_image
from igrt.core.structures import Structure
from igrt.io.contour_files import write_contours
from igrt.io.phase_files import write_dicom_phases
from igrt.io.tables import write_csv
from igrt.io.volumes import write_volume
from igrt.pipelines.motion import MotionResult
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.slice_figures import Outline, SlicePanel, encode_png, plot_slice_panels
from igrt.report.tables import format_motion_rows, get_axis_names

REPORT = "report.html"
OUTPUT_FILES = ("motion.csv", "itv.seg.nrrd", "mip.nrrd", "average.nrrd", "mid_position.nrrd", "dicom", REPORT)
_IMAGE_TITLES = {"mip": "Maximum", "average": "Average", "mid_position": "Mid-position"}
_VIEW_MM = 140
_BREATH_MS = 3000


def write_motion(phases: Sequence[sitk.Image], result: MotionResult, directory: Path, as_dicom: bool = False) -> None:
    motion = result.motion
    contours = motion.create_contours(phases[0])
    write_contours(contours, directory / "itv.seg.nrrd")
    for name, image in result.images.items():
        write_volume(image, directory / f"{name}.nrrd")
    columns = [f"{axis}_mm" for axis in ("lps" if motion.is_position_known else "xyz")]
    rows = [
        {"phase": index} | dict(zip(columns, centre.round(2).tolist(), strict=True)) | {"match": round(score, 3)}
        for index, (centre, score) in enumerate(zip(motion.path_mm, motion.match_scores.tolist(), strict=True))
    ]
    write_csv(rows, directory / "motion.csv")
    if as_dicom:
        named_phases = {f"phase_{index:02}": phase for index, phase in enumerate(phases)}
        write_dicom_phases(
            {"average": result.images["average"]} | result.images | named_phases, contours, directory / "dicom"
        )
    volumes = f"The target has {motion.target.volume_cc:.1f} cm³, and the ITV {motion.itv.volume_cc:.1f} cm³."
    panels = [
        _create_panel(_IMAGE_TITLES[name], image, motion, 1, [motion.itv]) for name, image in result.images.items()
    ]
    sections = [
        Section("Range of motion", " ".join([volumes, *motion.notes]), rows=format_motion_rows(motion)),
        Section("Phases", "Check that the contour follows the tumour.", gif=_animate_phases(phases, motion)),
        Section("Path", "From the mid-position.", _plot_path(motion), links=["motion.csv"]),
        Section("Summary images", "Coronal slices through the mid-position.", plot_slice_panels(panels, (1, 1))),
        create_provenance_section(identify_image(f"Phase {index}", phase) for index, phase in enumerate(phases)),
    ]
    write_page("Target motion", sections, directory / REPORT)


def _create_panel(
    title: str,
    image: sitk.Image,
    motion: Motion,
    axis: int,
    structures: Sequence[Structure],
    offset_mm: float = 0,
) -> SlicePanel:
    """Return the slice normal to the LPS ``axis``, at ``offset_mm`` from the mid-position."""
    normal = np.arange(3) == axis
    grid = create_centred_grid(
        np.where(normal, 1, _VIEW_MM).tolist(), (1, 1, 1), motion.mid_position_mm + offset_mm * normal
    )
    rows = slice(None, None, 1 if axis == 2 else -1)
    hu = sitk.GetArrayFromImage(sitk.Resample(image, grid, defaultPixelValue=AIR_HU)).squeeze()[rows]
    outlines = [
        Outline(each.name, each.create_mask(grid).squeeze()[rows], colour)
        for each, colour in zip(structures, ("cyan", "red"), strict=False)
    ]
    sides = ("AP" if axis == 0 else "RL") if motion.is_position_known else ""
    return SlicePanel(title, hu, LUNG_WINDOW_HU, outlines=outlines, sides=sides)


def _animate_phases(phases: Sequence[sitk.Image], motion: Motion) -> str:
    """Return a base64-encoded GIF of three slices through the target's centre."""
    frames = []
    for index, (phase, centre_mm) in enumerate(zip(phases, motion.path_mm, strict=True)):
        target = motion.target.apply_matrix(shift_origin(np.eye(4), centre_mm - motion.path_mm[0]))
        offsets_mm = centre_mm - motion.mid_position_mm
        panels = [
            _create_panel(f"{name}, phase {index}", phase, motion, axis, [motion.itv, target], offsets_mm[axis])
            for name, axis in (("Coronal", 1), ("Sagittal", 0), ("Axial", 2))
        ]
        frames.append(Image.open(io.BytesIO(base64.b64decode(plot_slice_panels(panels, (1, 1))))).convert("RGB"))
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=_BREATH_MS // len(frames), loop=0)
    return base64.b64encode(gif.getvalue()).decode()


def _plot_path(motion: Motion) -> str:
    figure = Figure((11, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(motion.path_mm - motion.mid_position_mm, marker="o", label=get_axis_names(motion.is_position_known))
    axes.set(xlabel="Phase", ylabel="Displacement, mm", xticks=range(len(motion.path_mm)))
    axes.grid(alpha=0.3)
    axes.legend()
    return encode_png(figure)
