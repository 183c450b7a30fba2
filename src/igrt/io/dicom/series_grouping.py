"""Grouping image files into series, and assigning each damaged file to the series that it may belong to."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from igrt.core.header import DESCRIPTION, FRAME, KVP, PATIENT, has_conflict
from igrt.io.dicom.entries import Series, Slice
from igrt.io.dicom.instances import MULTI_FRAME_CLASSES, SLICE_MODALITIES, Instance
from igrt.io.dicom.pixels import is_decodable

_MAX_REFERENCE_IMAGE_COSINE = np.cos(np.radians(30))


def group_series(instances: Sequence[Instance]) -> list[Series]:
    """Return the series in ``instances``, without those that have no slices by design, such as dose reports."""
    instances = _remove_copies(instances)
    intact_counts = Counter(instance.sop_instance for instance in instances if instance.slices)
    groups: dict[str, list[Instance]] = defaultdict(list)
    unassigned = []
    for instance in instances:
        if not instance.slices and intact_counts[instance.sop_instance] == 1:
            continue  # a damaged copy of an intact file
        if instance.series_uid or instance.slices:
            groups[instance.series_uid].append(instance)
        else:
            unassigned.append(instance)
    _assign_damaged_files(unassigned, groups)
    return [series for uid, members in groups.items() if (series := _create_series(uid, members))]


def _remove_copies(instances: Sequence[Instance]) -> list[Instance]:
    """Keep one file of each instance. The key has the position, because some anonymisers repeat one UID."""
    unique: dict[object, Instance] = {}
    for instance in instances:
        key = (instance.sop_instance, instance.slices[0].position) if instance.slices else instance.path
        first = unique.setdefault(key, instance)
        is_other_size = first is not instance and first.path.stat().st_size != instance.path.stat().st_size
        if is_other_size and not is_decodable(first.slices):
            unique[key] = instance
    return list(unique.values())


def _assign_damaged_files(damaged: Sequence[Instance], groups: dict[str, list[Instance]]) -> None:
    """Add each file without a readable series UID to the groups that its directory, name and header match."""
    patterns: dict[Path, dict[str, set[str]]] = {instance.path.parent: defaultdict(set) for instance in damaged}
    for uid, members in groups.items():
        for member in members:
            if member.slices and member.path.parent in patterns:
                patterns[member.path.parent][uid].add(_get_name_pattern(member.path))
    for instance in damaged:
        scores = {
            uid: _count_shared_components(instance.sop_instance, groups[uid][0].sop_instance)
            for uid, name_patterns in patterns[instance.path.parent].items()
            if _may_belong_to(instance, next(member for member in groups[uid] if member.slices), name_patterns)
        }
        for uid, score in scores.items():
            if score == max(scores.values()):
                groups[uid].append(instance)


def _count_shared_components(first_uid: str, second_uid: str) -> int:
    """Return the length of the common prefix. The UIDs of one series usually differ only in their last components."""
    return sum(takewhile(bool, map(str.__eq__, first_uid.split("."), second_uid.split("."))))


def _may_belong_to(instance: Instance, member: Instance, name_patterns: set[str]) -> bool:
    if any(has_conflict(instance.header, member.header, key) for key in (PATIENT, DESCRIPTION, KVP)):
        return False
    is_name_uninformative = len(name_patterns) > 1 and instance.sop_class == member.sop_class
    return is_name_uninformative or _get_name_pattern(instance.path) in name_patterns


def _get_name_pattern(path: Path) -> str:
    return re.sub(r"\d+(\.\d+)*", "#", path.name)


def _create_series(uid: str, members: Sequence[Instance]) -> Series | None:
    images = [(member, dicom_slice) for member in members for dicom_slice in member.slices]
    if not images:
        first = members[0]
        if first.sop_class not in SLICE_MODALITIES or (len(members) == 1 and "SECONDARY" in first.image_type):
            return None
        is_fragment = len(members) == 1 and first.sop_class not in MULTI_FRAME_CLASSES
        reason = _describe_damage(first)
        return Series(first.path, first.header, first.date, uid=uid, is_fragment=is_fragment, failure_reason=reason)

    layouts = [(member.image_type, each.orientation, each.pixel_mm, each.shape) for member, each in images]
    main, main_slice = images[layouts.index(Counter(layouts).most_common(1)[0][0])]
    stack = [(member, each) for member, each in images if not _is_reference_image(member, each, main, main_slice)]
    damaged = [member for member in members if not member.slices and not _is_other_object(member, main)]
    series = Series(
        main.path,
        main.header,
        main.date,
        uid=uid,
        is_fragment=len(stack) + len(damaged) == 1,
        slices=[dicom_slice for _, dicom_slice in stack],
        skipped_image_count=len(images) - len(stack),
    )
    if damaged:
        series.failure_reason = _describe_damage(damaged[0])
    elif any(has_conflict(main.header, member.header, key) for member, _ in stack for key in (PATIENT, FRAME)):
        series.failure_reason = "its slices disagree on the patient or the frame of reference"
    elif series.skipped_image_count >= len(stack):
        series.failure_reason = "its slices differ in orientation, and no orientation has a majority"
    return series


def _is_reference_image(instance: Instance, image: Slice, main: Instance, main_slice: Slice) -> bool:
    """Return True for an image across the stack, or one of another image type with another layout."""
    layout, main_layout = [(*each.orientation, *each.pixel_mm, *each.shape) for each in (image, main_slice)]
    if layout == main_layout or np.allclose(layout, main_layout, rtol=0, atol=1e-3):
        return False
    normal, main_normal = (np.cross(each.orientation[:3], each.orientation[3:]) for each in (image, main_slice))
    is_across = abs(np.linalg.norm(normal) - 1) < 0.01 and abs(normal @ main_normal) < _MAX_REFERENCE_IMAGE_COSINE
    return bool(is_across) or instance.image_type != main.image_type


def _is_other_object(instance: Instance, main: Instance) -> bool:
    """Return True if ``instance`` lacks geometry because it is not a slice, such as a screen capture."""
    is_other_type = instance.image_type not in ((), main.image_type) and not instance.has_position
    return instance.sop_class not in ("", main.sop_class) or is_other_type


def _describe_damage(instance: Instance) -> str:
    if instance.series_uid:
        return f"{instance.path.name} is damaged or incomplete: it has no valid position, orientation or pixel size"
    return f"{instance.path.name} is damaged or incomplete, and its name matches the slices of this series"
