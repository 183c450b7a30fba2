"""The choices that users make. The engine and every front end share these definitions."""

from enum import StrEnum
from typing import Self

from igrt.errors import IgrtError

DEFAULT_VOXEL_MM = 2.0
DEFAULT_SURFACE_TOLERANCE_MM = 2.85  # for the parotid, from Nikolov et al. 2018


class Option(StrEnum):
    """The value is the spelling on the command line and in saved files. ``label`` is shown in a graphical interface."""

    label: str

    def __new__(cls, value: str, label: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.label = value, label or value
        return member

    @classmethod
    def parse_value(cls, value: str, parameter: str) -> Self:
        if value not in cls:
            raise IgrtError(f"{parameter} must be one of {', '.join(cls)}, got {value!r}.")
        return cls(value)

    @classmethod
    def get_labels(cls) -> dict[str, str]:
        return {member.value: member.label for member in cls}


class DeviceName(Option):
    CPU = "cpu"
    CUDA = "cuda"
    MPS = "mps"


class ConversionMethod(Option):
    GENERATOR = "generator", "Bundled generator"
    NLM = "nlm", "Non-local means"
    NLM_HM = "nlm-hm", "Non-local means with histogram matching"


class InterpolationMethod(Option):
    LEARNED = "learned", "Bundled interpolator"
    LINEAR = "linear", "Linear"
    SPLINE = "spline", "Spline"
    REGISTRATION = "registration", "Optical flow"


class PhaseMethod(Option):
    """How a breathing phase is reconstructed."""

    LEARNED = "learned", "Motion compensation and interpolator"
    RESIDUAL = "residual", "Residual interpolation"
    LINEAR = "linear", "Linear interpolation"
    MCKINNON_BATES = "mckinnon-bates", "McKinnon-Bates"
    BINNED = "binned", "Measured projections only"

    @property
    def fills_projections(self) -> bool:
        return self not in (PhaseMethod.MCKINNON_BATES, PhaseMethod.BINNED)


class PatientPosition(Option):
    HFS = "HFS", "Head first, supine"
    FFS = "FFS", "Feet first, supine"
    HFP = "HFP", "Head first, prone"
    FFP = "FFP", "Feet first, prone"

    @property
    def reversed_axes(self) -> tuple[int, ...]:
        """The axes of ``[slice, y, x]`` that run opposite to those of a head-first supine patient."""
        return {"HFS": (), "FFS": (0, 2), "HFP": (1, 2), "FFP": (0, 1)}[self.value]


class Binning(Option):
    PHASE = "phase", "By phase"
    AMPLITUDE = "amplitude", "By amplitude"


class ProtocolName(Option):
    """A simulated cone-beam scan."""

    SPARSE = "sparse", "Sparse: 60 projections, no breathing"
    CLINIC = "clinic", "Clinical: 660 projections in one minute"
    PAPER = "paper", "Dweek et al.: 360 projections, six phases"


class ReadingOrder(Option):
    BALANCED = "balanced", "Balanced, different for each observer"
    FIXED = "fixed", "One condition after another"


class StudyReference(Option):
    MEAN = "mean", "Mean of the observers"
    STAPLE = "staple", "STAPLE"
    LEAVE_ONE_OUT = "leave-one-out", "Mean of the other observers"


class GeneratorPreset(Option):
    ADAPT = "adapt", "Adapt the bundled generator"
    PAPER = "paper", "CycleGAN of Ozaki et al."
    CYCLEGAN = "cyclegan", "Plain CycleGAN"


class ModelTask(Option):
    GENERATOR = "generator", "an MVCT generator"
    INTERPOLATOR = "interpolator", "a projection interpolator"
    SEGMENTER = "segmenter", "an organ segmenter"


class InterpolatorLoss(Option):
    L1 = "l1"
    VGG19 = "vgg19"
    VGG16 = "vgg16"


class HoldoutSplit(Option):
    """Percentages for training, validation and test."""

    WITH_VALIDATION = "60/20/20"
    WITHOUT_VALIDATION = "80/20"


# The value of an export format is its default file name. The extension selects the writer.
class ImageFormat(Option):
    DICOM = "converted_ct", "DICOM CT"
    NRRD = "converted.nrrd", "NRRD"


class ContourFormat(Option):
    RTSTRUCT = "contours.dcm", "RTSTRUCT"
    SEG = "contours.seg.dcm", "DICOM SEG"
    SEG_NRRD = "contours.seg.nrrd", "Segmentation"


class TransformFormat(Option):
    REG = "registration.dcm", "DICOM REG"
    ITK = "registration.tfm", "ITK transform"
