"""The output directory and the report of the cone-beam demo."""

from pathlib import Path

from igrt.core.hounsfield import LUNG_WINDOW_HU
from igrt.pipelines.cone_beam_demo import ConeBeamDemoResult
from igrt.report.page import Section
from igrt.report.phases import write_phases
from igrt.report.slice_figures import SlicePanel, plot_slice_panels
from igrt.report.tables import Row


def format_error_rows(result: ConeBeamDemoResult) -> list[Row]:
    return [
        {"Method": method} | {f"{region} RMSE, HU": f"{error:.0f}" for region, error in errors.items()}
        for method, errors in result.rmse_hu.items()
    ]


def write_cone_beam_demo(result: ConeBeamDemoResult, directory: Path) -> None:
    panels = [
        SlicePanel(name, hu[::-1, result.tumour_row], LUNG_WINDOW_HU)
        for name, hu in (result.end_inhale | {"truth": result.truth}).items()
    ]
    sections = [
        Section(
            "Conventional methods",
            "A simulated one-minute scan of a torso phantom, at end-inhale, through the tumour in the right lung.",
            plot_slice_panels(panels[:3], (1, 1)),
        ),
        Section(
            "Reprojection methods",
            "The truth is a full scan of the phantom without motion.",
            plot_slice_panels(panels[3:], (1, 1)),
            format_error_rows(result),
        ),
    ]
    write_phases(
        result.reconstruction.volumes,
        result.reconstruction.breathing,
        directory,
        sections,
        result.reconstruction.sources,
    )
