"""Results as rows of text, for the terminal, the reports and the Slicer module."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from igrt.conebeam.interpolation.evaluation import InterpolationScore
    from igrt.conebeam.motion import Motion
    from igrt.contours.comparison import Score
    from igrt.dose.dvh import Dvh
    from igrt.dose.metrics import Metric

type Row = dict[str, str]

SCORE_COLUMNS = {
    "dice": ("Dice", ".3f"),
    "surface_dice": ("Surface Dice", ".3f"),
    "hausdorff_mm": ("Hausdorff mm", ".1f"),
    "hd95_mm": ("HD95 mm", ".1f"),
    "mean_surface_mm": ("Mean distance mm", ".1f"),
    "added_path_length_mm": ("Added path mm", ".0f"),
    "reference_cc": ("Reference cm³", ".1f"),
    "test_cc": ("Test cm³", ".1f"),
    "volume_change_percent": ("Volume change %", "+.1f"),
    "centroid_shift_mm": ("Shift mm", ".1f"),
    "medial_shift_mm": ("Medial shift mm", "+.1f"),
}
_QUALITY_ROWS = {
    "nselfssim": ("NSelfSSIM (lower is smoother)", ".3f"),
    "dig": ("DIG, HU²/pixel²", ".0f"),
    "contrast_to_noise": ("Muscle to fat contrast-to-noise", ".1f"),
    "mae_hu": ("MAE to reference, HU", ".1f"),
    "psnr_db": ("PSNR to reference, dB", ".1f"),
    "ssim": ("SSIM to reference", ".3f"),
} | {
    f"{tissue}_{figure}_hu": (f"{tissue.capitalize()} {label}, HU", ".1f")
    for tissue in ("air", "fat", "muscle", "bone")
    for figure, label in (("mean", "mean"), ("sd", "SD"))
}
IMAGE_TITLES = {"mvct": "MVCT", "converted": "Converted", "reference": "Reference"}


def format_score_rows(scores: Sequence["Score"], headings: Mapping[str, str] | None = None) -> list[Row]:
    """Return a row for each score. ``headings`` replaces the default headings, by field of ``Score``."""
    headings = headings or {}
    rows = []
    for score in scores:
        values = {
            headings.get(field, heading): _format_number(getattr(score, field), format_spec)
            for field, (heading, format_spec) in SCORE_COLUMNS.items()
        }
        # The origin and the note qualify the Dice, so they follow it and stay visible in a narrow panel.
        leading = {"Structure": score.structure, "Dice": values["Dice"], "Contour": score.origin, "Note": score.note}
        rows.append(leading | values)
    return rows


def format_dvh_rows(histograms: Sequence["Dvh"], metrics: Sequence["Metric"]) -> list[Row]:
    return [
        {"Structure": dvh.structure, "Volume cm³": f"{dvh.volume_cc:.2f}"}
        | {f"{metric.name} {metric.unit}": _format_number(dvh.compute_metric(metric), ".2f") for metric in metrics}
        for dvh in histograms
    ]


def format_quality_rows(figures: Mapping[str, Mapping[str, float | None]]) -> list[Row]:
    return [
        {"Measure": heading}
        | {
            IMAGE_TITLES[name]: _format_number(values[key], format_spec) if key in values else ""
            for name, values in figures.items()
        }
        for key, (heading, format_spec) in _QUALITY_ROWS.items()
        if any(key in values for values in figures.values())
    ]


def format_interpolation_rows(scores: Sequence["InterpolationScore"]) -> list[Row]:
    """Return a row for each method. PSNR depends mostly on the scan, so the gain over linear interpolation is added."""
    linear_psnr_db = next((score.psnr_db for score in scores if score.method == "linear"), None)
    return [
        {
            "Method": score.method,
            "PSNR, dB": _format_number(score.psnr_db, ".2f"),
            "Over linear, dB": _format_number(
                None if score.psnr_db is None or linear_psnr_db is None else score.psnr_db - linear_psnr_db, "+.2f"
            ),
            "RMSE": _format_number(score.rmse, ".4g"),
            "SSIM": _format_number(score.ssim, ".4f"),
        }
        for score in scores
    ]


def _format_number(value: float | None, format_spec: str) -> str:
    return "undefined" if value is None else format(value, format_spec)


def get_axis_names(is_position_known: bool) -> list[str]:
    return ["Left", "Posterior", "Superior"] if is_position_known else ["Across the couch", "Down", "To the gantry"]


def format_motion_rows(motion: "Motion") -> list[Row]:
    columns = zip(get_axis_names(motion.is_position_known), motion.range_mm, motion.mid_position_mm, strict=True)
    return [
        {"Axis": name, "Range, mm": f"{range_mm:.1f}", "Mid-position, mm": f"{mid_mm:z.1f}"}
        for name, range_mm, mid_mm in columns
    ]
