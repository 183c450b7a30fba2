"""Simulating an MVCT or a cone-beam scan, from file to file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from igrt.core.options import ProtocolName
from igrt.errors import IgrtError
from igrt.io.files import check_inputs_preserved, check_output_directory
from igrt.io.volumes import check_volume_output, open_scan, read_volume, stage_volume, write_volume
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.simulation.cbct import OUTPUT_FILES, BreathingScan, simulate_cbct, write_scan
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.protocol import PROTOCOLS, ScanProtocol
from igrt.simulation.scanner import Scanner
from igrt.simulation.torso import create_torso_phantom

_HALF_FAN_OFFSET_RATIO = 0.4


@dataclass(frozen=True, kw_only=True)
class MvctSimulationOptions:
    kvct_path: Path
    output_path: Path
    truth_path: Path | None = None
    scanner: Scanner = field(default_factory=Scanner)
    slice_count: int | None = None
    centre_mm: tuple[float, float, float] | None = None
    seed: int = 0
    overwrite: bool = False


@dataclass(frozen=True, kw_only=True)
class CbctSimulationOptions:
    protocol: str = ProtocolName.CLINIC
    """The options that follow override its values, unless they are None."""
    view_count: int | None = None
    detector_size: tuple[int, int] | None = None
    pixel_mm: float | None = None
    motion_mm: float | None = None
    photons: float | None = None
    half_fan: bool = False
    hysteresis: bool = False
    physics: bool = False
    seed: int = 0
    device: str | None = None

    def create_protocol(self) -> ScanProtocol:
        base = PROTOCOLS[self.protocol]
        overrides: dict[str, Any] = {
            "views": self.view_count,
            "size": self.detector_size,
            "pixel_mm": self.pixel_mm,
            "motion_mm": self.motion_mm,
            "photons": self.photons,
            "lagging": self.hysteresis,
            "physics": self.physics,
        }
        protocol = replace(base, **{name: value for name, value in overrides.items() if value is not None})
        if self.pixel_mm is None:  # keep the detector's width
            protocol = replace(protocol, pixel_mm=base.pixel_mm * base.size[0] / protocol.size[0])
        if self.half_fan:
            protocol = replace(protocol, offset_mm=_HALF_FAN_OFFSET_RATIO * protocol.size[0] * protocol.pixel_mm)
        return protocol


def simulate_mvct_file(options: MvctSimulationOptions, progress: Progress = ignore_progress) -> None:
    output_path, truth_path = options.output_path, options.truth_path
    if truth_path and truth_path.resolve().is_relative_to(output_path.resolve()):
        raise IgrtError(f"The ground truth would replace {output_path}, or lie inside it. Choose another path for it.")
    for path in filter(None, (output_path, truth_path)):
        check_inputs_preserved(path, options.kvct_path)
        check_volume_output(path, options.overwrite)
    source = open_scan(options.kvct_path, "planning CT")
    check_inputs_preserved(output_path, *source.dicom_files)
    scan = simulate_mvct(
        source.image, options.scanner, options.seed, options.centre_mm, options.slice_count, progress=progress
    )
    with stage_volume(output_path, options.overwrite) as staging_path:
        write_volume(scan.mvct, staging_path, source=source.series)
        if truth_path:
            write_volume(scan.truth, truth_path, options.overwrite, source.series)


def simulate_cbct_scan(
    chest: sitk.Image | None, options: CbctSimulationOptions, progress: Progress = ignore_progress
) -> BreathingScan:
    """Without a ``chest`` CT, scan the torso phantom."""
    protocol = options.create_protocol()
    chest = create_torso_phantom(options.seed) if chest is None else chest
    return simulate_cbct(chest, protocol, options.seed, options.device, progress)


def simulate_cbct_files(
    chest_path: Path | None,
    output_directory: Path,
    options: CbctSimulationOptions,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> None:
    check_inputs_preserved(output_directory, chest_path)
    check_output_directory(output_directory, overwrite, *OUTPUT_FILES)
    chest = read_volume(chest_path) if chest_path else None
    scan = simulate_cbct_scan(chest, options, scale_progress(progress, 0, 0.8))
    write_scan(scan, output_directory, overwrite, scale_progress(progress, 0.8, 1))
