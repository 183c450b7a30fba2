"""The exceptions that front ends handle. No message names a command-line option: the command adds those."""

from pathlib import Path


class IgrtError(Exception):
    """Invalid input that the user can fix. The message names the input, the cause and the fix."""


class SafetyCheckError(IgrtError):
    """A safety check failed. A check can be wrong, so ``force=True`` skips it."""


class OutputExistsError(IgrtError):
    """The output exists. ``overwrite=True`` replaces it."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} already exists. Choose another name.")


class ScanRequiredError(IgrtError):
    """The contours do not record the geometry of their scan, so the scan must be given too."""


class AmbiguousInputError(IgrtError):
    """Several inputs match. Each choice is a description and the path that selects it."""

    def __init__(self, question: str, choices: list[tuple[str, Path]]) -> None:
        listing = "".join(f"\n  {label}\n    {path}" for label, path in choices)
        super().__init__(f"{question} Give one of these paths instead:{listing}")
        self.question, self.choices = question, choices


class Cancelled(Exception):
    """Raised by a progress callback to stop the function that called it."""


def is_out_of_memory(error: BaseException) -> bool:
    """ITK and torch report a failed allocation as a RuntimeError."""
    markers = ("failed to allocate", "bad_alloc", "bad allocation", "can't allocate memory", "out of memory")
    return isinstance(error, MemoryError) or any(marker in str(error).lower() for marker in markers)


def raise_if_out_of_memory(error: BaseException) -> None:
    """Call it before reporting ``error`` as a damaged file."""
    if is_out_of_memory(error):
        raise MemoryError from error
