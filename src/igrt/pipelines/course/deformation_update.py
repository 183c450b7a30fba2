"""Keeping a fraction's stored deformation consistent with its registration and its corrected contours."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import SimpleITK as sitk

from igrt.contours.registration.deformable import estimate_deformation
from igrt.contours.registration.verification import verify_deformation
from igrt.core.deformation import Deformation
from igrt.core.geometry import get_index_to_physical
from igrt.core.organs import get_match_key
from igrt.core.origin import Origin
from igrt.core.structures import StructureSet
from igrt.io.deformations import write_deformation
from igrt.io.files import stage_additions
from igrt.pipelines.course.fraction_store import (
    DEFORMATION_FILE,
    TRANSFORM_FILE,
    FractionRecord,
    digest_file,
    digest_structure,
    digest_text,
    read_rigid_matrix,
    read_structures,
)


def update_deformation(
    directory: Path,
    planning: sitk.Image,
    planned: StructureSet,
    read_image: Callable[[], sitk.Image],
    unguided: Deformation | None = None,
) -> None:
    """Fit, check and store the deformation if its inputs have changed.

    ``unguided`` is one that was just fitted to the images alone. It is used unless a contour has been corrected.
    """
    record = FractionRecord.read(directory)
    planned_by_key = {get_match_key(each.name): each for each in planned.structures}
    pairs = [
        (planned_by_key[key], daily)
        for daily in read_structures(directory)
        if (key := get_match_key(daily.name)) in planned_by_key
        and (record.is_corrected(daily) or daily.origin != Origin.PROPAGATED)
    ]
    lattice = get_index_to_physical(planning)
    contour_digests = [
        (digest_structure(first, lattice), digest_structure(second, second.matrix)) for first, second in pairs
    ]
    digest = digest_text(repr([digest_file(directory / TRANSFORM_FILE), record.size, record.model, contour_digests]))
    if record.deformation == digest and (directory / DEFORMATION_FILE).exists() and unguided is None:
        return
    if record.quality:  # if the update fails, the outdated deformation must not be used
        replace(record, deformation="", quality={}).write(directory)
    image, matrix = read_image(), read_rigid_matrix(directory)
    deformation = (
        unguided if unguided and not pairs else estimate_deformation(image, planning, matrix, contour_pairs=pairs)
    )
    record.deformation, record.quality = digest, asdict(verify_deformation(deformation, image, planning, pairs))
    with stage_additions(directory) as staging:
        write_deformation(deformation, staging / DEFORMATION_FILE)
        record.write(staging)
