"""Autosave of the MVCT workflow, for a front end that has no scene file.

Only what changed is written, under a new file name. ``state.json`` is replaced last, so the update is atomic.
"""

import json
import secrets
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

from igrt.core.geometry import get_index_to_physical
from igrt.core.transforms import create_rigid_transform
from igrt.errors import IgrtError
from igrt.io.files import write_text
from igrt.io.label_maps import read_label_file, write_cropped_segments
from igrt.io.volumes import read_volume, write_volume
from igrt.scene.case import (
    CHECKERBOARD,
    CONTOURS,
    CONVERTED,
    DOSE,
    MVCT,
    PLAN_ROLES,
    PLANNING,
    PLANNING_CONTOURS,
    TRANSFORM,
)
from igrt.scene.coordinates import Node, get_registration_matrix
from igrt.scene.segmentations import (
    add_segmentation,
    get_modified_times,
    get_segment_names,
    list_edited_segments,
    mark_segment_edited,
    pull_structures,
    push_structure,
)
from igrt.scene.steps.contouring import DRAW_ON
from igrt.scene.steps.registration import apply_registration
from igrt.scene.volumes import get_dicom_file, pull_image, push_image, store_header
from igrt.scene.workflow import Workflow

FORMAT_VERSION = 2
_STATE = "state.json"
_VOLUMES, _SEGMENTATIONS = (MVCT, PLANNING, DOSE, CONVERTED), {PLANNING_CONTOURS: PLANNING, CONTOURS: MVCT}
_ROLES = (*_VOLUMES, TRANSFORM, *_SEGMENTATIONS)
_MIN_INTERVAL_S = 1

type _Fractions = list[dict[str, Node]]


class Autosave:
    def __init__(self, workflow: Workflow, directory: Path, upload_directory: Path) -> None:
        """DICOM files under ``upload_directory`` are temporary, so they are saved too: DICOM export refers to them."""
        self._workflow, self._case, self._directory = workflow, workflow.case, directory
        self._upload_directory = upload_directory
        self._saved_versions: dict[str, object] = {}
        self._saved_fractions: _Fractions = []
        self._entries: dict[str, dict[str, Any]] = {}
        """By node ID."""
        self._attempted_at = 0.0

    @property
    def has_unsaved_changes(self) -> bool:
        fractions = self._list_fractions()
        return (fractions, _get_versions(fractions)) != (self._saved_fractions, self._saved_versions)

    @property
    def has_work(self) -> bool:
        return bool(self._entries)

    def poll(self) -> None:
        if time.monotonic() - self._attempted_at < _MIN_INTERVAL_S or not self.has_unsaved_changes:
            return
        try:
            self.save()
        except IgrtError as error:
            self._workflow.jobs.show_background_error(str(error))
        self._workflow.on_change()

    def save(self) -> None:
        self._attempted_at = time.monotonic()
        if not self.has_unsaved_changes:
            return
        fractions = self._list_fractions()
        versions, roles = _get_versions(fractions), {node: role for each in fractions for role, node in each.items()}
        try:
            entries = {}
            for node, role in roles.items():
                is_saved = self._saved_versions.get(key := node.GetID()) == versions[key]
                entries[key] = self._entries[key] if is_saved else self._write_node(role, node)
            if entries:
                state = {
                    "format_version": FORMAT_VERSION,
                    "draw_on": self._case.get_setting(DRAW_ON),
                    "fractions": [{role: node.GetID() for role, node in each.items()} for each in fractions],
                    "nodes": entries,
                }
                write_text(json.dumps(state), self._directory / _STATE, overwrite=True)
            else:
                (self._directory / _STATE).unlink(missing_ok=True)
            self._entries, self._saved_fractions, self._saved_versions = entries, fractions, versions
        except OSError as error:
            raise IgrtError(f"Cannot save your work: {error.strerror}. Download it.") from error
        finally:
            self._remove_unused_files()

    def restore(self) -> None:
        """Load the saved work, if there is any, into an empty scene."""
        if not (path := self._directory / _STATE).exists():
            return
        nodes: dict[str, Node] = {}
        try:
            state = json.loads(path.read_text(encoding="utf-8"))
            if state["format_version"] != FORMAT_VERSION:
                raise IgrtError("It was saved by another version of IGRTEnhance.")
            for fraction in state["fractions"]:
                for role in (role for role in _ROLES if role in fraction or role in PLAN_ROLES):
                    if (key := fraction.get(role)) and key not in nodes:
                        nodes[key] = self._read_node(role, state["nodes"][key])
                    if role in (MVCT, *PLAN_ROLES):
                        self._workflow.loading.select_input(role, nodes.get(key))
            self._case.set_setting(DRAW_ON, state["draw_on"])
            self._workflow.contouring.show_editing_image()
        except (IgrtError, ValueError, KeyError, TypeError) as error:
            raise IgrtError(
                f"The work saved in {self._directory} cannot be restored: {error} Move or delete that directory."
            ) from error
        self._entries = {node.GetID(): state["nodes"][key] for key, node in nodes.items()}
        self._saved_fractions = self._list_fractions()
        self._saved_versions = _get_versions(self._saved_fractions)
        self._workflow.jobs.set_status_message("Your work from the last run is restored.")

    def discard(self) -> None:
        """Remove the work from the scene and from the disk."""
        self._workflow.jobs.cancel()
        nodes = {node for mvct in self._case.list_mvcts() for node in self._case.get_fraction_nodes(mvct).values()}
        for node in nodes | set(filter(None, map(self._case.get_node, (*PLAN_ROLES, CHECKERBOARD)))):
            self._case.scene.RemoveNode(node)
        self._workflow.views.release_views()
        self.save()

    def _list_fractions(self) -> _Fractions:
        """Return the nodes of each MVCT that has contours, by role. The selected MVCT is the last."""
        earlier = [
            self._case.get_fraction_nodes(mvct)
            for mvct in self._case.list_mvcts()
            if mvct is not self._case.get_node(MVCT)
        ]
        selected = {role: node for role in _ROLES if (node := self._case.get_node(role)) is not None}
        return [
            {role: node for role, node in nodes.items() if role in _ROLES}
            for nodes in (*earlier, selected)
            if nodes.keys() & _SEGMENTATIONS.keys()
        ]

    def _write_node(self, role: str, node: Node) -> dict[str, Any]:
        stem = f"{role}-{secrets.token_hex(4)}"
        entry: dict[str, Any] = {"name": node.GetName(), "attributes": _get_attributes(node)}
        if role == TRANSFORM:
            return entry | {"matrix": get_registration_matrix(node).tolist()}
        if role in _SEGMENTATIONS:
            keys = list(get_segment_names(node))
            entry["edited"] = [keys.index(key) for key in list_edited_segments(node, keys)]
            if structures := pull_structures(node).structures:
                lattice = next((structure.matrix for structure in structures if structure.voxels.size), np.eye(4))
                entry["file"] = f"{stem}.seg.nrrd"
                write_cropped_segments(structures, lattice, self._directory / entry["file"])
            return entry
        entry["file"] = f"{stem}.nrrd"
        write_volume(pull_image(node), self._directory / entry["file"])
        if (dicom_file := get_dicom_file(node)) and dicom_file.is_relative_to(self._upload_directory):
            shutil.copytree(dicom_file.parent, self._directory / stem)
            entry["dicom_directory"], dicom_file = stem, self._directory / stem / dicom_file.name
        return entry | {"dicom_file": dicom_file and str(dicom_file)}

    def _read_node(self, role: str, entry: dict[str, Any]) -> Node:
        if role == TRANSFORM:
            apply_registration(self._case, create_rigid_transform(np.array(entry["matrix"])), "")
            node = self._case.require_node(TRANSFORM)
        elif role in _SEGMENTATIONS:
            node = self._read_segmentation(role, entry)
        else:
            image = read_volume(self._directory / entry["file"])
            node = push_image(self._case.scene, entry["name"], image, entry["dicom_file"])
        if role in (CONVERTED, CONTOURS):
            self._case.add_result(role, node)
        store_header(node, entry["attributes"])
        return node

    def _read_segmentation(self, role: str, entry: dict[str, Any]) -> Node:
        node = add_segmentation(self._case.scene, entry["name"], self._case.require_node(_SEGMENTATIONS[role]))
        if "file" in entry:
            contours = read_label_file(self._directory / entry["file"])
            for structure in contours.structures:
                push_structure(node, structure, get_index_to_physical(contours.grid))
        for index in entry["edited"]:
            mark_segment_edited(node, list(get_segment_names(node))[index])
        return node

    def _remove_unused_files(self) -> None:
        used_names = {entry.get(key) for entry in self._entries.values() for key in ("file", "dicom_directory")}
        for path in self._directory.glob("*-*"):
            if path.name in used_names:
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def _get_attributes(node: Node) -> dict[str, str]:
    return {name: node.GetAttribute(name) for name in node.GetAttributeNames() if name.startswith("IGRTEnhance.")}


def _get_versions(fractions: _Fractions) -> dict[str, object]:
    """Return, by node ID, a value that changes with the node."""
    versions: dict[str, object] = {}
    for role, node in (item for fraction in fractions for item in fraction.items()):
        if role == TRANSFORM:
            versions[node.GetID()] = get_registration_matrix(node).tolist(), _get_attributes(node)
        else:
            versions[node.GetID()] = get_modified_times(node) if role in _SEGMENTATIONS else True
    return versions
