"""Matching the structures of two sets by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from igrt.core.organs import get_match_key, get_standard_name
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError


def find_structure(contours: StructureSet, name: str) -> Structure | None:
    """Return the structure that matches ``name``, or None.

    Among several aliases, the only non-empty one is chosen, or otherwise the one with the exact name.
    """
    matches = [structure for structure in contours.structures if get_match_key(structure.name) == get_match_key(name)]
    matches = [structure for structure in matches if structure.voxels.size] or matches[:1]
    exact_matches = [structure for structure in matches if structure.name == (get_standard_name(name) or name)]
    if len(matches) > 1 and len(exact_matches) != 1:
        raise IgrtError(f"{' and '.join(each.name for each in matches)} name the same structure. Rename or remove one.")
    return next(iter(exact_matches or matches), None)


def select_structures(contours: StructureSet, names: Sequence[str]) -> StructureSet:
    """Return only the structures that match ``names``, renamed to their TG-263 names."""
    selected = []
    for name in {get_match_key(name): name for name in names}.values():
        if (structure := find_structure(contours, name)) is None:
            message = f"There is no {name} among the contours. Choose from: {_format_names(contours)}."
            raise IgrtError(" ".join([message, *list_skipped_notes(contours)]))
        selected.append(replace(structure, name=get_standard_name(name) or structure.name))
    return replace(contours, structures=selected)


def list_skipped_notes(contours: StructureSet) -> list[str]:
    """Return the reader's notes on skipped ROIs, which can explain a missing structure."""
    return [note for note in contours.notes if note.endswith("skipped.")]


def pair_structures(
    reference: StructureSet, test: StructureSet
) -> tuple[list[tuple[str, Structure, Structure]], list[str]]:
    """Return ``(name, reference, test)`` for each structure in both sets, and notes on the other structures."""
    if len(reference.structures) == len(test.structures) == 1:
        first, second = reference.structures[0], test.structures[0]
        explicit_names = [
            structure.name for structure in (first, second) if not re.fullmatch(r"Label_\d+", structure.name)
        ]
        if len(explicit_names) < 2:  # an unnamed mask matches the only structure of the other set
            name = (explicit_names or [first.name])[0]
            return [(get_standard_name(name) or name, first, second)], []
    pairs = []
    unpaired_names = defaultdict(list)
    for name in {get_match_key(each.name): each.name for each in (*reference.structures, *test.structures)}.values():
        if all(
            any(get_match_key(each.name) == get_match_key(name) for each in side.structures)
            for side in (reference, test)
        ):
            reference_structure, test_structure = find_structure(reference, name), find_structure(test, name)
            assert reference_structure is not None and test_structure is not None
            pairs.append((get_standard_name(name) or name, reference_structure, test_structure))
        elif reference.numbered and test.numbered:
            reference_structure, test_structure = find_structure(reference, name), find_structure(test, name)
            present = reference_structure or test_structure
            assert present is not None
            empty = replace(present, voxels=np.zeros((0, 0, 0), bool))
            pairs.append((name, reference_structure or empty, test_structure or empty))
        else:
            unpaired_names["reference" if any(each.name == name for each in reference.structures) else "test"].append(
                name
            )
    if not pairs:
        raise IgrtError(
            f"The contours have no structure in common. The reference has: {_format_names(reference)}. "
            f"The test has: {_format_names(test)}. Rename the structures, or name the labels of a label map."
        )
    return pairs, [f"Only in the {side}, and not scored: {', '.join(names)}." for side, names in unpaired_names.items()]


def find_swapped_sides(structures: Sequence[Structure]) -> set[str]:
    """Return the TG-263 names of paired organs whose left structure is on the patient's right of the right one."""
    by_name = {get_standard_name(structure.name) or "": structure for structure in structures if structure.voxels.size}
    return {
        name
        for left in by_name
        if left.endswith("_L") and (right := left[:-1] + "R") in by_name
        if by_name[left].corners[:, 0].mean() < by_name[right].corners[:, 0].mean()
        for name in (left, right)
    }


def _format_names(contours: StructureSet) -> str:
    return ", ".join(structure.name for structure in contours.structures) or "nothing"
