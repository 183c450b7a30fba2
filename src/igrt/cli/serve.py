"""``igrt serve``."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from igrt.errors import IgrtError


def run_serve_command(
    directory: Annotated[
        Path, typer.Argument(metavar="[DIRECTORY]", help="A directory of scans that the page may open, or a study.")
    ] = Path(),
    observer: Annotated[
        str | None, typer.Option(metavar="NAME", help="In a study, serve only this observer's session.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The TCP port. Default: any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
    host: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a whole study, the name by which observers reach it.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="PEM", help="The TLS certificate and private key for --host.")
    ] = None,
    new_links: Annotated[bool, typer.Option("--new-links", help="Revoke a study's links, and print new ones.")] = False,
) -> None:
    """Run the workflow in a browser, or a study with a private link for each observer. Stop it with Ctrl-C."""
    from igrt.study.folder import STUDY, Study
    from igrt.study.readings import Readings
    from igrt.web.graphics import choose_graphics

    if not directory.is_dir():
        raise IgrtError(f"{directory} is not a directory. Give a directory of scans, or a study.")
    study = Study.open(directory) if observer or (directory / STUDY).exists() else None
    readings = Readings(study, observer) if study and observer else None
    if (host or certificate or new_links) and (study is None or readings):
        raise IgrtError("--host, --certificate and --new-links require a study, without --observer.")
    if study and not study.observers:
        raise IgrtError(f"{directory} has no observers, so there is nothing to serve.")
    _check_web_packages()
    choose_graphics()
    if study and not readings:
        from igrt.web.authentication import LOOPBACK_HOST
        from igrt.web.study_server import serve_study

        serve_study(study, host or LOOPBACK_HOST, port, certificate, new_links)
    else:
        from igrt.web.server import ServerOptions, serve

        serve(ServerOptions(directory=directory, readings=readings, port=port, open_browser=browser))


def _check_web_packages() -> None:
    if find_spec("trame_slicer") and find_spec("slicer"):
        return
    if sys.version_info < (3, 14):
        raise IgrtError("The browser interface is not installed. In the checkout, run: pip install '.[web]'")
    raise IgrtError(
        "The browser interface needs Python 3.12 or 3.13: slicer-core has no build for later versions. In the "
        "checkout, `make serve` finds or downloads Python 3.12 and installs .venv-slicer/bin/igrt. "
        "With uv, run there: uv tool install --python 3.12 '.[web]'"
    )
