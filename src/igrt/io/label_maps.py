"""Label maps, and Slicer's .seg.nrrd: a label map with names, and with layers where segments overlap."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_grid, get_grid, get_index_to_physical, shift_origin
from igrt.core.header import get_header, get_identity_fields, set_header
from igrt.core.limits import check_size, check_structure_voxels
from igrt.core.organs import get_standard_name
from igrt.core.origin import is_known_origin
from igrt.core.structures import (
    Origin,
    Structure,
    StructureSet,
    find_bounding_box,
    parse_colour,
    parse_roi_type,
)
from igrt.errors import IgrtError, raise_if_out_of_memory
from igrt.io.image_files import open_image_file, read_image_file, write_image_file

ORIGIN_TAG, ROI_TYPE_TAG = "IGRTEnhance.Origin", "IGRTEnhance.RoiType"
MAX_LABELS = 255
_LABEL_TOLERANCE = 0.02  # covers float rounding, and labels stored as integers with a NIfTI scale factor
_LABELS_KEY = "igrt_labels"
_PARTIAL_GRID_KEY = "igrt_scan_reaches_further"
_PARAMETERS_KEY = "Segmentation_ConversionParameters"
_GEOMETRY_PARAMETER = "Reference image geometry"
_FILE_TO_LPS = np.diag([-1.0, -1, 1, 1])  # the reference geometry is stored in RAS


def read_label_file(path: Path, names: Mapping[int, str] | None = None) -> StructureSet:
    if open_image_file(path).HasMetaDataKey(f"Segment{MAX_LABELS}_ID"):
        raise IgrtError(f"{path} has more than {MAX_LABELS} segments, past the limit. Save fewer segments.")
    image = read_image_file(path, is_volume=True)
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    is_segmentation = "Segment0_ID" in fields
    if image.GetDimension() != 3 or (image.GetNumberOfComponentsPerPixel() > 1 and not is_segmentation):
        raise IgrtError(f"{path} is not a 3D label map. Give a label map, a .seg.nrrd, an RTSTRUCT or a SEG.")
    try:
        if is_segmentation:
            return _parse_segmentation(image, fields, path)
        return _parse_label_map(image, fields, path, names or {})
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, RuntimeError) as error:
        raise_if_out_of_memory(error)
        raise IgrtError(f"The structure names in the header of {path} are damaged. Save the file again.") from error


def _parse_label_map(image: sitk.Image, fields: dict[str, str], path: Path, names: Mapping[int, str]) -> StructureSet:
    voxels = sitk.GetArrayViewFromImage(image)
    matrix = get_index_to_physical(image)
    foreground = Structure.from_mask("", voxels, matrix)  # most voxels are background, so crop for speed
    voxels = voxels[foreground.get_box(matrix)]
    stored_values = np.unique(voxels[foreground.voxels])
    values = np.unique(np.round(stored_values))
    values = values[values != 0]
    is_integral = (np.abs(stored_values - np.round(stored_values)) <= _LABEL_TOLERANCE).all()
    if len(values) > MAX_LABELS or not is_integral or (values < 0).any() or (len(stored_values) and not len(values)):
        raise IgrtError(f"{path} is an image, not a label map of positive integers. Give a contour file.")
    if not np.array_equal(values, stored_values):
        voxels = np.round(voxels)
    stored_labels = {int(label): entry for label, entry in json.loads(fields.get(_LABELS_KEY, "{}")).items()}
    if len(values) <= 1 and not stored_labels and (stem := _find_organ_stem(path)):
        stored_labels = {int(values[0]) if len(values) else 1: [stem, Origin.UNKNOWN]}
    structures: list[Structure] = []
    for label in sorted({*values.astype(int).tolist(), *stored_labels, *names}) or [1]:
        entry = stored_labels.get(label, (f"Label_{label}", Origin.UNKNOWN))
        name, origin, colour, roi_type = [*entry, None, ""][:4]  # the last two are optional
        structure = Structure.from_mask(names.get(label, str(name)), voxels == label, foreground.matrix, str(origin))
        structures.append(replace(structure, colour=parse_colour(colour), roi_type=parse_roi_type(roi_type)))
        check_structure_voxels((loaded.voxels.shape for loaded in structures), path)
    header = get_identity_fields(get_header(image))
    return StructureSet(
        structures, get_grid(image), header, numbered=not stored_labels, grid_is_scan=_PARTIAL_GRID_KEY not in fields
    )


def _find_organ_stem(path: Path) -> str | None:
    """Return the file name without extensions if it names an organ. It may contain dots: ``Gl. parotis li.nii``."""
    stems = (Path(path.name.removesuffix(".gz")).stem, path.name.split(".")[0])
    return next(filter(get_standard_name, stems), None)


def _parse_segmentation(image: sitk.Image, fields: dict[str, str], path: Path) -> StructureSet:
    voxels = sitk.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1)
    structures: list[Structure] = []
    while (prefix := f"Segment{len(structures)}_") + "ID" in fields:
        # Before Slicer 4.11 each segment had a separate layer and no label value.
        layer = voxels[..., int(fields.get(prefix + "Layer", len(structures)))]
        mask = layer == int(fields[prefix + "LabelValue"]) if prefix + "LabelValue" in fields else layer
        origin_tag = re.search(rf"{ORIGIN_TAG}:([^|]*)", fields.get(prefix + "Tags", ""))
        origin = origin_tag[1] if origin_tag and is_known_origin(origin_tag[1]) else Origin.UNKNOWN
        name = fields.get(prefix + "Name", fields[prefix + "ID"])
        roi_type = re.search(rf"{ROI_TYPE_TAG}:([^|]*)", fields.get(prefix + "Tags", ""))
        colour = parse_colour(fields.get(prefix + "Color", "").split())
        structure = Structure.from_mask(name, mask, get_index_to_physical(image), origin)
        structures.append(replace(structure, colour=colour, roi_type=parse_roi_type(roi_type and roi_type[1])))
        check_structure_voxels((loaded.voxels.shape for loaded in structures), path)

    # Slicer may crop the file to its segments. Only this field then records the extent of the scan.
    grid = None
    if geometry := re.search(rf"{_GEOMETRY_PARAMETER}\|([^|]+)\|", fields.get(_PARAMETERS_KEY, "")):
        numbers = np.array(geometry[1].strip(";").split(";"), float)
        matrix = _FILE_TO_LPS @ numbers[:16].reshape(4, 4)
        low, high = numbers[16:].reshape(3, 2).T
        matrix[:3, 3] += matrix[:3, :3] @ low
        if (high >= low).all():
            check_size((high - low + 1).astype(int).tolist(), "The segmentation's reference image")
            grid = create_grid(high - low + 1, matrix)
    if grid is not None and any(structure.resample_to_grid(grid).cut for structure in structures):
        grid = None  # the field is out of date
    grid_is_scan = grid is not None and _PARTIAL_GRID_KEY not in fields
    header = get_identity_fields(get_header(image))
    return StructureSet(structures, grid if grid_is_scan else get_grid(image), header, grid_is_scan=grid_is_scan)


def write_label_file(contours: StructureSet, path: Path, overwrite: bool) -> None:
    """Write a label map or a ``.seg.nrrd``. The structures must be on ``contours.grid``."""
    assert contours.grid is not None
    is_segmentation = path.name.endswith(".seg.nrrd")
    if len(contours.structures) > MAX_LABELS:
        raise IgrtError(f"Cannot write more than {MAX_LABELS} structures to {path}. Select fewer structures.")
    if path.name.endswith((".nii", ".nii.gz")) and len(contours.structures) > 1 and not contours.numbered:
        raise IgrtError(f"{path} cannot store structure names. Write .seg.nrrd, .nrrd or .mha.")
    matrix = get_index_to_physical(contours.grid)
    labels = _assign_label_values(contours)
    layers = [np.zeros(contours.grid.GetSize()[::-1], np.uint8)]
    fields: dict[str, str] = {}
    for index, (structure, label) in enumerate(zip(contours.structures, labels, strict=True)):
        box = structure.get_box(matrix)
        layer_index = next(
            (candidate for candidate, layer in enumerate(layers) if not layer[box][structure.voxels].any()), len(layers)
        )
        if layer_index == len(layers):
            if not is_segmentation:
                raise IgrtError(
                    f"{structure.name} overlaps another structure, which {path} cannot store. Use .seg.nrrd."
                )
            layers.append(np.zeros_like(layers[0]))
        layers[layer_index][box][structure.voxels] = label
        fields |= _format_segment_fields(index, structure, label, layer_index, box)

    image = sitk.GetImageFromArray(np.stack(layers, -1) if len(layers) > 1 else layers[0], isVector=len(layers) > 1)
    image.CopyInformation(contours.grid)
    if is_segmentation:
        extent = [bound for count in contours.grid.GetSize() for bound in (0, count - 1)]
        geometry = "".join(f"{number!r};" for number in [*(_FILE_TO_LPS @ matrix).ravel().tolist(), *extent])
        fields |= {
            _PARAMETERS_KEY: f"{_GEOMETRY_PARAMETER}|{geometry}|&",
            "Segmentation_MasterRepresentation": "Binary labelmap",
            "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
            "Segmentation_ReferenceImageExtentOffset": "0 0 0",
        }
    else:
        entries = {
            label: [structure.name, structure.origin, structure.colour, structure.roi_type]
            for label, structure in zip(labels, contours.structures, strict=True)
        }
        fields = {_LABELS_KEY: json.dumps(entries)}
    if not contours.grid_is_scan:
        fields[_PARTIAL_GRID_KEY] = "perhaps"
    write_image_file(set_header(image, get_identity_fields(contours.header) | fields), path, overwrite, compress=True)


def write_cropped_segments(structures: Sequence[Structure], lattice: np.ndarray, path: Path) -> None:
    """Write a ``.seg.nrrd`` cropped to the bounding box of ``structures``, which is fast enough during editing."""
    resampled = [structure.resample_to_lattice(lattice) for structure in structures]
    start, stop = find_bounding_box(resampled, lattice)
    grid = create_grid((stop - start)[::-1] + 2, shift_origin(lattice, start[::-1] - 1))
    write_label_file(StructureSet(resampled, grid, grid_is_scan=False), path, overwrite=False)


def _assign_label_values(contours: StructureSet) -> list[int]:
    """Return a label for each structure: N for the name ``Label_N``, and otherwise the lowest unused value."""
    matches = [re.fullmatch(r"Label_(\d+)", structure.name) for structure in contours.structures]
    requested = [int(match[1]) if match and 0 < int(match[1]) <= MAX_LABELS else 0 for match in matches]
    unused = (value for value in range(1, MAX_LABELS + 1) if value not in requested)
    return [
        label if label and label not in requested[:index] else next(unused) for index, label in enumerate(requested)
    ]


def _format_segment_fields(
    index: int, structure: Structure, label: int, layer: int, box: tuple[slice, ...]
) -> dict[str, str]:
    values = {
        "ID": f"Segment_{index + 1}",
        "Name": structure.name,
        "Color": " ".join(str(component) for component in structure.get_colour(index)),
        "LabelValue": str(label),
        "Layer": str(layer),
        "Extent": " ".join(f"{span.start} {span.stop - 1}" for span in box[::-1]),
        "Tags": f"{ORIGIN_TAG}:{structure.origin}|{ROI_TYPE_TAG}:{structure.roi_type}|",
    }
    return {f"Segment{index}_{key}": value for key, value in values.items()}
