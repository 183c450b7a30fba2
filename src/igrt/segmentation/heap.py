"""Release of freed heap memory to the operating system."""

import ctypes
import sys


def trim_heap() -> None:
    """Release the freed blocks that glibc retains, which would add to the next step's peak. Elsewhere, do nothing."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)
