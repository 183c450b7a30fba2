"""The base class of the workflow's steps."""

from dataclasses import dataclass

from igrt.pipelines.loading import LoadedScan
from igrt.scene.case import MvctCase
from igrt.scene.coordinates import Node
from igrt.scene.jobs import JobRunner
from igrt.scene.views import SliceViews
from igrt.scene.volumes import get_dicom_file, pull_grid


@dataclass
class Step:
    case: MvctCase
    jobs: JobRunner
    views: SliceViews


def get_scan_reference(node: Node) -> LoadedScan:
    """Return the geometry, header and source of a volume, for a job that does not need its voxels."""
    return LoadedScan(pull_grid(node), get_dicom_file(node))
