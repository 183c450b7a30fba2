"""Writing DICOM Segmentations."""

import warnings
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import CTImageStorage

from igrt import __version__
from igrt.core.geometry import transform_points
from igrt.core.origin import Origin, get_model_name, is_known_origin
from igrt.core.structures import Structure, StructureSet
from igrt.io.dicom.entries import Series
from igrt.io.dicom.series_geometry import SeriesGeometry, compute_geometry
from igrt.io.dicom.structure_codes import get_algorithm_type, get_segment_codes
from igrt.io.dicom.writing import (
    MANUFACTURER,
    create_instance_references,
    create_object,
    create_source_reference,
    create_uid,
    format_decimals,
    read_source_dataset,
    set_attributes,
    set_character_set,
    truncate_text,
)
from igrt.io.files import stage_file


def write_seg(contours: StructureSet, path: Path, overwrite: bool, series: Series) -> None:
    """Write a binary SEG on the grid of ``series``, on which ``contours`` must lie."""
    geometry = compute_geometry(series)
    planes = _create_plane_datasets(series, geometry)
    with warnings.catch_warnings(), stage_file(path, overwrite) as staging_path:
        warnings.simplefilter("ignore")  # its warnings quote the patient's name
        segmentation = highdicom.seg.Segmentation(
            planes,
            np.stack([structure.create_mask(contours.grid) for structure in contours.structures], axis=-1),
            "BINARY",
            [_describe_segment(number, structure) for number, structure in enumerate(contours.structures, start=1)],
            series_instance_uid=create_uid(),
            series_number=900,
            sop_instance_uid=create_uid(),
            instance_number=1,
            manufacturer=MANUFACTURER,
            manufacturer_model_name="igrt",
            software_versions=__version__,
            device_serial_number="none",
            series_description="IGRTEnhance contours",
        )
        _replace_references(segmentation, [plane.SOPInstanceUID for plane in planes], geometry)
        set_character_set(segmentation)  # highdicom 0.27, which Slicer bundles, has no argument for it
        segmentation.save_as(staging_path)


def _create_plane_datasets(series: Series, geometry: SeriesGeometry) -> list[Dataset]:
    """Return a placeholder image for each plane of the grid. highdicom cannot use an irregular series as its source."""
    source = read_source_dataset(series)
    spacing = np.linalg.norm(geometry.matrix[:3, :3], axis=0)
    template = set_attributes(
        create_object(source, CTImageStorage, "CT", ""),
        SeriesInstanceUID=series.uid,
        Columns=geometry.size[0],
        Rows=geometry.size[1],
        ImageOrientationPatient=format_decimals((geometry.matrix[:3, :2] / spacing[:2]).T.ravel()),
        PixelSpacing=format_decimals(spacing[1::-1]),
        SliceThickness=format_decimals(spacing[2:])[0],
    )
    template.update({element.tag: element for element in source.group_dataset(0x0028) if "Lossy" in element.keyword})
    planes = []
    for index in range(geometry.size[2]):
        plane = Dataset()
        plane.update({element.tag: element for element in template if element.keyword != "SOPInstanceUID"})
        position = format_decimals(transform_points(geometry.matrix, np.array([0, 0, index])))
        planes.append(set_attributes(plane, SOPInstanceUID=create_uid(), ImagePositionPatient=position))
    return planes


def _replace_references(segmentation: Dataset, plane_uids: list[str], geometry: SeriesGeometry) -> None:
    """Replace each reference to a placeholder image by references to the source slices of its plane."""
    segmentation.SourceImageSequence = create_instance_references(geometry.slices)
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = create_instance_references(geometry.slices)
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        (derivation,) = frame.DerivationImageSequence
        slices = geometry.list_source_slices(
            plane_uids.index(derivation.SourceImageSequence[0].ReferencedSOPInstanceUID)
        )
        is_preserved = len(slices) == 1 and not geometry.is_resampled_in_plane
        derivation.SourceImageSequence = [
            set_attributes(create_source_reference(each), SpatialLocationsPreserved="YES" if is_preserved else "NO")
            for each in slices
        ]


def _describe_segment(number: int, structure: Structure) -> highdicom.seg.SegmentDescription:
    category, property_type, laterality = get_segment_codes(structure)
    algorithm_type = get_algorithm_type(structure)
    is_ours = is_known_origin(structure.origin) and structure.origin != Origin.UNKNOWN
    name, version = (MANUFACTURER, __version__) if is_ours else ("Unknown", "Unknown")
    family = Code("123101", "DCM", "Neighborhood Analysis")
    if model_name := get_model_name(structure.origin):
        name, family = f"{name} {model_name}", Code("123110", "DCM", "Artificial Intelligence")
    algorithm = highdicom.AlgorithmIdentificationSequence(name, family, version)
    segment = highdicom.seg.SegmentDescription(
        number,
        truncate_text(structure.name),
        category,
        property_type,
        algorithm_type,
        None if algorithm_type == "MANUAL" else algorithm,
    )
    if laterality is not None:
        modifier = highdicom.sr.CodedConcept.from_code(laterality)
        segment.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [modifier]
    segment.SegmentDescription = structure.origin
    rgb = (round(255 * component) for component in structure.get_colour(number - 1))
    segment.RecommendedDisplayCIELabValue = list(highdicom.color.CIELabColor.from_rgb(*rgb).value)
    return segment
