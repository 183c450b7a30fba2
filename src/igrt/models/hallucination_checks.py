"""The results of a generator's hallucination checks, as its model file records them."""

from dataclasses import dataclass

from igrt.core.header import FAILED_CHECKS, NOT_CHECKED
from igrt.errors import IgrtError
from igrt.models.file import Model

_BASELINE_TOLERANCE = 0.03


@dataclass(frozen=True)
class CheckResult:
    what: str
    """The name of the measured quantity."""
    value: float
    limit: float
    is_least: bool = False
    """Whether ``limit`` is a minimum instead of a maximum."""
    baseline: float | None = None
    """The bundled generator's value, if that also fails the limit."""

    @property
    def has_passed(self) -> bool:
        return self.value >= self.limit if self.is_least else self.value <= self.limit

    @property
    def is_acceptable(self) -> bool:
        """Whether the check passed, or failed by no more than the bundled generator does."""
        if self.has_passed or self.baseline is None:
            return self.has_passed
        if self.is_least:
            return self.value >= self.baseline - _BASELINE_TOLERANCE * abs(self.baseline)
        return self.value <= self.baseline * (1 + _BASELINE_TOLERANCE)


def read_checks(model: Model) -> list[CheckResult]:
    try:
        return [CheckResult(**fields) for fields in model.training.get("checks", [])]
    except (TypeError, AttributeError) as error:
        raise IgrtError(f"The training record of model {model.name!r} is damaged. Choose another model.") from error


def get_safety_warning(model: Model) -> str:
    """Return one of ``MODEL_WARNINGS``, or an empty string for a model that is safe to use."""
    if checks := read_checks(model):
        return "" if all(check.is_acceptable for check in checks) else FAILED_CHECKS
    # An adversarial model without checks, such as one from a sweep, may hallucinate.
    return NOT_CHECKED if "adversarial" in model.training.get("terms", ()) else ""
