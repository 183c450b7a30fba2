"""Updating the missing or outdated files of one fraction, without replacing the user's corrections."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.conversion.streaming import Converter
from igrt.core.geometry import get_index_to_physical
from igrt.core.header import CORRECTION, get_header, is_megavoltage
from igrt.core.organs import get_match_key
from igrt.core.structures import Structure, StructureSet
from igrt.io.contour_files import write_contours
from igrt.io.dicom.entries import Series
from igrt.io.dicom.series import describe_resampling, read_series
from igrt.io.dicom.series_geometry import compute_geometry
from igrt.io.files import remove_stale_staging, stage_additions, stage_directory
from igrt.io.transforms import read_transform, write_transform
from igrt.io.volumes import read_volume, write_volume
from igrt.pipelines.combination import ContourCombiner
from igrt.pipelines.course.deformation_update import update_deformation
from igrt.pipelines.course.fraction_store import (
    CONTOURS_FILE,
    CONVERTED_FILE,
    NOT_CONVERTED,
    RECORD_FILE,
    TRANSFORM_FILE,
    FractionRecord,
    create_backup,
    describe_geometry,
    digest_file,
    digest_structure,
    digest_text,
    read_structures,
)
from igrt.pipelines.fraction import FractionOptions, FractionResult, process_fraction
from igrt.progress import Progress


@dataclass(frozen=True)
class FractionUpdater:
    planning: sitk.Image
    planned: StructureSet
    converter: Converter
    combiner: ContourCombiner | None = None
    overwrite: bool = False
    force: bool = False

    def update_fraction(self, series: Series, directory: Path, progress: Progress) -> list[str]:
        """Bring ``directory`` up to date, and return notes for the user."""
        notes, result = self._update_contours(series, directory, progress)

        def read_image() -> sitk.Image:
            path = directory / CONVERTED_FILE
            return result.image if result else read_volume(path) if path.exists() else read_series(series)

        update_deformation(directory, self.planning, self.planned, read_image, result.deformation if result else None)
        return notes

    def _update_contours(
        self, series: Series, directory: Path, progress: Progress
    ) -> tuple[list[str], FractionResult | None]:
        """Return the notes, and the result if anything was computed."""
        result, model_name = None, self._get_model_name(series)
        if not (directory / RECORD_FILE).exists():
            record = FractionRecord(
                series=digest_text(series.uid), date=series.date, size=[], matrix=[], model=model_name
            )
            with stage_directory(directory, False) as staging:
                result = self._write_files(
                    series,
                    directory,
                    staging,
                    record,
                    stored=[],
                    outdated=self.planned.structures,
                    is_stale=True,
                    progress=progress,
                )
            return [*record.notes, *record.warnings.values()], result

        remove_stale_staging(directory)
        record = FractionRecord.read(directory)
        stored = read_structures(directory)
        notes = []
        corrected_names = {get_match_key(each.name): each.name for each in stored if record.is_corrected(each)}
        if (directory / CONTOURS_FILE).exists():  # deleting a segment is a correction too
            corrected_names |= {
                key: key for key in record.contours.keys() - {get_match_key(each.name) for each in stored}
            }
        else:
            record.contours, record.planned = {}, {}
        is_stale = self.overwrite
        old_count, new_count = record.slice_count or record.size[2], len(compute_geometry(series).slices)
        if new_count != old_count:
            if corrected_names:  # they end with the earlier scan, which would appear as shrinkage in a longer one
                return [
                    *record.notes,
                    f"the slice count changed from {old_count} to {new_count}. "
                    f"Delete {CONTOURS_FILE} to process this fraction again.",
                ], None
            is_stale = True
        if is_stale and corrected_names:
            notes.append(
                f"kept {', '.join(corrected_names.values())}, which may contain corrections. "
                f"Delete {CONTOURS_FILE} to propagate again."
            )

        outdated = [
            structure
            for structure in self.planned.structures
            if (key := get_match_key(structure.name)) not in corrected_names
            and (is_stale or record.planned.get(key) != self._digest_planned(structure))
        ]
        if outdated or is_stale or not (directory / TRANSFORM_FILE).exists():
            with stage_additions(directory) as staging:
                result = self._write_files(series, directory, staging, record, stored, outdated, is_stale, progress)
        if record.model != model_name:
            notes.append(f"kept the conversion by {record.model}.")
        notes += [text for key, text in record.warnings.items() if key not in corrected_names]
        return record.notes + notes, result

    def _write_files(
        self,
        series: Series,
        directory: Path,
        staging: Path,
        record: FractionRecord,
        stored: list[Structure],
        outdated: list[Structure],
        is_stale: bool,
        progress: Progress,
    ) -> FractionResult:
        """Write the new files and ``record`` into ``staging``, reusing what is valid in ``directory``."""
        is_corrected = any(map(record.is_corrected, stored))
        needs_conversion = is_stale or not (directory / CONVERTED_FILE).exists()
        image = read_series(series) if needs_conversion else read_volume(directory / CONVERTED_FILE)
        transform_path = directory / TRANSFORM_FILE
        transform = None
        if transform_path.exists() and not (is_stale and digest_file(transform_path) == record.transform):
            transform = read_transform(transform_path, get_header(image), get_header(self.planning), self.force)

        # A structure outside this scan becomes empty, whichever others are propagated with it.
        options = FractionOptions(
            converter=self.converter if needs_conversion and is_megavoltage(series.header) else None,
            transform=transform,
            combiner=self.combiner,
            allow_outside=True,
            force=self.force,
        )
        planned = replace(self.planned, structures=outdated) if outdated else None
        result = process_fraction(image, self.planning, planned, options, progress)

        if needs_conversion:
            write_volume(result.image, staging / CONVERTED_FILE)
            record.size, record.matrix = describe_geometry(result.image)
            record.model = self._get_model_name(series)
            record.correction = get_header(result.image).get(CORRECTION, "")
            record.slice_count = len(compute_geometry(series).slices)
            record.notes = describe_resampling(series, "MVCT")
        if transform is None:
            write_transform(result.transform, staging / TRANSFORM_FILE, scans=(result.image, self.planning))
            record.transform = digest_file(staging / TRANSFORM_FILE)
        if (contours := result.contours) is not None:
            propagated = {get_match_key(structure.name): structure for structure in contours.structures}
            digests = {
                key: digest_structure(structure, np.array(record.matrix)) for key, structure in propagated.items()
            }
            if not digests.items() <= record.contours.items():
                if is_corrected:
                    create_backup(directory / CONTOURS_FILE)
                merged = [propagated.pop(get_match_key(structure.name), structure) for structure in stored]
                write_contours(replace(contours, structures=[*merged, *propagated.values()]), staging / CONTOURS_FILE)
            record.contours |= digests
            record.warnings = {key: text for key, text in record.warnings.items() if key not in digests} | dict(
                result.warnings
            )
            record.planned |= {get_match_key(structure.name): self._digest_planned(structure) for structure in outdated}
        record.write(staging)
        return result

    def _get_model_name(self, series: Series) -> str:
        return self.converter.name if is_megavoltage(series.header) else NOT_CONVERTED

    def _digest_planned(self, structure: Structure) -> str:
        return digest_structure(structure, get_index_to_physical(self.planning))
