"""How a contour was made. Contour files and tables store it as one line of text, such as "segmented by X, edited"."""

import re
from enum import StrEnum

_EDITED_SUFFIX = ", edited"
_MAX_MODEL_NAME_LENGTH = 27  # the longest origin then fits the 64 characters of a DICOM description


class Origin(StrEnum):
    DRAWN = "drawn"
    PROPAGATED = "propagated"
    PROPAGATED_EDITED = "propagated, edited"
    SEGMENTED = "segmented"
    """By a network. ``format_origin`` adds its name."""
    COMBINED = "propagated and segmented"
    SIMULATED = "simulated"
    UNKNOWN = "unknown"


_AUTOMATIC_PATTERN = re.compile(
    f"{Origin.PROPAGATED}|(?:{Origin.SEGMENTED}|{Origin.COMBINED})(?: by ([-.\\w]+))?", re.ASCII
)


def format_origin(origin: Origin, model_name: str) -> str:
    return f"{origin} by {re.sub(r'[^-.\w]+', '-', model_name, flags=re.ASCII)[:_MAX_MODEL_NAME_LENGTH] or 'model'}"


def is_automatic(origin: str) -> bool:
    """Return whether igrt made the contour, and nobody has edited it."""
    return _AUTOMATIC_PATTERN.fullmatch(origin) is not None


def is_known_origin(text: object) -> bool:
    return isinstance(text, str) and (text in Origin or is_automatic(text.removesuffix(_EDITED_SUFFIX)))


def mark_edited(origin: str) -> str:
    return origin + _EDITED_SUFFIX if is_automatic(origin) else origin


def get_model_name(origin: str) -> str | None:
    match = _AUTOMATIC_PATTERN.fullmatch(origin.removesuffix(_EDITED_SUFFIX))
    return match[1] if match else None
