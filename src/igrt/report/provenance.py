"""The section that says what a report was made from."""

from collections.abc import Iterable
from datetime import date

from igrt import __version__
from igrt.core.provenance import Source
from igrt.report.page import Section


def create_provenance_section(sources: Iterable[Source]) -> Section:
    text = (
        f"Made by IGRTEnhance {__version__} on {date.today()}. A scan's digest is also in the header of its "
        "conversion and its contours. A file's or a model's digest is the start of its SHA-256."
    )
    rows = [{"Input": each.role, "Description": each.description, "Digest": each.digest} for each in sources]
    return Section("Inputs and models", text, rows=rows)
