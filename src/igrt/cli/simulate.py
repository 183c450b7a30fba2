"""``igrt simulate``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Overwrite,
    Seed,
    VolumeOutput,
    show_progress,
)
from igrt.core.options import ProtocolName
from igrt.simulation.scanner import AxisArtefact, Scanner

app = typer.Typer(help="Simulate scans.", no_args_is_help=True)


@app.command("mvct")
def run_mvct_command(
    kvct: Annotated[Path, typer.Argument(metavar="KVCT", help="A DICOM directory, a slice or a volume file.")],
    output_path: VolumeOutput,
    noise: Annotated[
        float, typer.Option(help="The noise SD in HU at the centre of 30 cm of water.")
    ] = Scanner.noise_hu,
    pixel: Annotated[float, typer.Option(metavar="MM", help="The pixel size.")] = Scanner.pixel_mm,
    matrix: Annotated[int, typer.Option(help="Pixels along each side of a slice.")] = Scanner.matrix,
    thickness: Annotated[float, typer.Option(metavar="MM", help="The slice spacing.")] = Scanner.slice_mm,
    offset: Annotated[float, typer.Option(metavar="HU", help="The calibration drift.")] = Scanner.offset_hu,
    cupping: Annotated[
        float, typer.Option(metavar="HU", help="Additional drop from rim to centre in 30 cm of water.")
    ] = Scanner.cupping_hu,
    axis_artefact: Annotated[
        float, typer.Option(min=0, max=3, help="The strength of the artefact on the rotation axis. 1 is typical.")
    ] = 0,
    slices: Annotated[int | None, typer.Option(help="The number of slices. Default: enough to cover the kVCT.")] = None,
    centre: Annotated[
        tuple[float, float, float] | None, typer.Option(metavar="L P S", help="In mm. Default: the centre of the kVCT.")
    ] = None,
    truth: Annotated[Path | None, typer.Option(help="Also write the kVCT on the MVCT's grid.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a TomoTherapy-like MVCT from a kVCT."""
    from igrt.pipelines.simulation import MvctSimulationOptions, simulate_mvct_file

    options = MvctSimulationOptions(
        kvct_path=kvct,
        output_path=output_path,
        truth_path=truth,
        scanner=Scanner(
            pixel_mm=pixel,
            matrix=matrix,
            slice_mm=thickness,
            noise_hu=noise,
            offset_hu=offset,
            cupping_hu=cupping,
            axis_artefact=AxisArtefact().scale(axis_artefact),
        ),
        slice_count=slices,
        centre_mm=centre,
        seed=seed,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        simulate_mvct_file(options, progress)


@app.command("cbct")
def run_cbct_command(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A directory for the scan and its ground truth.")
    ],
    ct: Annotated[Path | None, typer.Option(help="A chest CT. Default: the built-in torso phantom.")] = None,
    protocol: Annotated[
        ProtocolName, typer.Option(help="The other options override its values.")
    ] = ProtocolName.CLINIC,
    views: Annotated[int | None, typer.Option(help="The number of projections.")] = None,
    size: Annotated[tuple[int, int] | None, typer.Option(metavar="U V", help="The detector size in pixels.")] = None,
    pixel: Annotated[
        float | None, typer.Option(metavar="MM", help="The pixel size. Default: keeps the detector's width.")
    ] = None,
    half_fan: Annotated[bool, typer.Option("--half-fan", help="Offset the detector by 40% of its width.")] = False,
    motion: Annotated[
        float | None, typer.Option(metavar="MM", help="The diaphragm's amplitude; 0 for no motion.")
    ] = None,
    lagging: Annotated[bool, typer.Option("--lagging", help="Add uneven motion and hysteresis.")] = False,
    physics: Annotated[
        bool, typer.Option("--physics", help="Write raw readings with a bow-tie, hardening, scatter, lag, dead pixels.")
    ] = False,
    photons: Annotated[float | None, typer.Option(help="Photons per pixel in air; 0 for no noise.")] = None,
    seed: Seed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a cone-beam scan of a breathing chest."""
    from igrt.pipelines.simulation import CbctSimulationOptions, simulate_cbct_files

    options = CbctSimulationOptions(
        protocol=protocol,
        view_count=views,
        detector_size=size,
        pixel_mm=pixel,
        motion_mm=motion,
        photons=photons,
        half_fan=half_fan,
        hysteresis=lagging,
        physics=physics,
        seed=seed,
        device=device,
    )
    with show_progress() as progress:
        simulate_cbct_files(ct, output_directory, options, overwrite, progress)
