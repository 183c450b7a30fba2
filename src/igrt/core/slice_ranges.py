"""Parsing of a range of axial slices: inclusive, and numbered from 1 at the inferior end."""

import re

from igrt.errors import IgrtError


def parse_slices(text: str | None) -> slice:
    if not text:
        return slice(None)
    match = re.fullmatch(r"\s*(\d+)\s*(?:[-:\N{EN DASH}]|to|\.\.)\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise IgrtError(f"slices must be an ascending range from 1, such as '10 to 40', got {text!r}.")
    return slice(int(match[1]) - 1, int(match[2]))
