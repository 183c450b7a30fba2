"""A self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from igrt import __version__
from igrt.io.files import write_text
from igrt.report.tables import Row


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    png: str = ""
    """A base64-encoded PNG image."""
    rows: Sequence[Row] = ()
    links: Sequence[str] = ()
    """The names of files beside the page."""
    highlighted_rows: Sequence[int] = ()
    is_collapsed: bool = False
    gif: str = ""
    """A base64-encoded animation."""


def write_page(title: str, sections: Sequence[Section], path: Path, overwrite: bool = False) -> None:
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True)
    page = templates.get_template("report.html").render(title=title, sections=sections, version=__version__)
    write_text(page, path, overwrite)
