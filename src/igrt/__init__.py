"""MVCT to kVCT conversion, registration, contour comparison and dose.

Volumes are ``SimpleITK.Image`` in LPS, HU and millimetres. Each name is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from igrt.contours.comparison import compare as compare
    from igrt.contours.completion import complete_ct as complete_ct
    from igrt.contours.propagation import propagate as propagate
    from igrt.contours.registration import register as register
    from igrt.conversion.methods import choose_method as choose_method
    from igrt.conversion.streaming import convert as convert
    from igrt.dose.dvh import compute_dvh as compute_dvh
    from igrt.dose.gamma import GammaCriteria as GammaCriteria
    from igrt.dose.gamma import compute_gamma as compute_gamma
    from igrt.errors import IgrtError as IgrtError
    from igrt.io.contour_files import read_contours as read_contours
    from igrt.io.contour_files import write_contours as write_contours
    from igrt.io.doses import read_dose as read_dose
    from igrt.io.doses import write_dose as write_dose
    from igrt.io.transforms import read_transform as read_transform
    from igrt.io.transforms import write_transform as write_transform
    from igrt.io.volumes import read_volume as read_volume
    from igrt.io.volumes import write_volume as write_volume
    from igrt.pipelines.course import CourseOptions as CourseOptions
    from igrt.pipelines.course import process_course as process_course
    from igrt.report.course import write_course_report as write_course_report
    from igrt.segmentation.automatic import segment as segment
    from igrt.segmentation.inference import OrganSegmenter as OrganSegmenter

__version__ = "0.1.0"

_MODULES = {
    "CourseOptions": "igrt.pipelines.course",
    "GammaCriteria": "igrt.dose.gamma",
    "IgrtError": "igrt.errors",
    "OrganSegmenter": "igrt.segmentation.inference",
    "choose_method": "igrt.conversion.methods",
    "compare": "igrt.contours.comparison",
    "complete_ct": "igrt.contours.completion",
    "compute_dvh": "igrt.dose.dvh",
    "compute_gamma": "igrt.dose.gamma",
    "convert": "igrt.conversion.streaming",
    "process_course": "igrt.pipelines.course",
    "propagate": "igrt.contours.propagation",
    "read_contours": "igrt.io.contour_files",
    "read_dose": "igrt.io.doses",
    "read_transform": "igrt.io.transforms",
    "read_volume": "igrt.io.volumes",
    "register": "igrt.contours.registration",
    "segment": "igrt.segmentation.automatic",
    "write_contours": "igrt.io.contour_files",
    "write_course_report": "igrt.report.course",
    "write_dose": "igrt.io.doses",
    "write_transform": "igrt.io.transforms",
    "write_volume": "igrt.io.volumes",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'igrt' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
