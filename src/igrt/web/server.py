"""The web server, which serves one scene on the loopback interface."""

import asyncio
import contextlib
import logging
import os
import sys
import tempfile
import webbrowser
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import vtk
from trame.app import get_server
from trame.ui.html import DivLayout
from trame.widgets import client, html
from trame_slicer.core import SlicerApp

from igrt.errors import IgrtError
from igrt.io.temporary_cleanup import remove_at_exit
from igrt.scene.autosave import Autosave
from igrt.scene.workflow import Workflow
from igrt.study.readings import Readings
from igrt.web import transfers
from igrt.web.authentication import LOOPBACK_HOST, create_authentication_middleware
from igrt.web.autosave_directory import reserve_autosave_directory
from igrt.web.connections import create_connection_middleware, stop_on_signal
from igrt.web.files import FileAccess
from igrt.web.links import Links, get_links_path
from igrt.web.page import Page
from igrt.web.session_page import SessionPage
from igrt.web.viewer import Viewer
from igrt.web.workflow_page import WorkflowPage
from igrt.worker.client import Worker

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_POLL_INTERVAL_S = 0.01


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    directory: Path
    readings: Readings | None = None
    """If set, only this observer's session is served."""
    port: int = 0
    open_browser: bool = False
    secret: str = ""
    """Set by a study's server, which stores the links itself."""


def serve(options: ServerOptions) -> None:
    """Serve the workflow, or one observer's session, until interrupted."""
    vtk.vtkObject.GlobalWarningDisplayOff()  # VTK's and trame's warnings may contain patient names
    logging.disable(logging.WARNING)
    reservation = contextlib.nullcontext() if options.readings else reserve_autosave_directory(options.directory)
    with tempfile.TemporaryDirectory(prefix="igrt-") as temporary_path, reservation as autosave_directory:
        temporary_directory = Path(temporary_path).resolve()
        remove_at_exit(temporary_directory)
        asyncio.run(_run_server(options, temporary_directory, autosave_directory))


async def _run_server(options: ServerOptions, temporary_directory: Path, autosave_directory: Path | None) -> None:
    readings = options.readings
    links_path = get_links_path([options.directory.resolve(), autosave_directory, readings and readings.observer])
    links = Links(0, [options.secret]) if options.secret else Links.load(links_path)
    (secret,) = links.secrets
    sys.argv[1:] = ["--host", LOOPBACK_HOST, "--authKey", secret]  # trame reads these options only from sys.argv
    os.environ.pop("TRAME_ARGS", None)
    os.environ["WSLINK_READY_MSG"] = ""
    server = get_server(client_type="vue3")
    app = SlicerApp()
    state_changed, stopping = asyncio.Event(), asyncio.Event()
    parameters = app.scene.AddNewNodeByClass("vtkMRMLScriptedModuleNode")
    workflow = Workflow(app.scene, lambda: parameters, Worker())
    workflow.on_change = state_changed.set
    viewer = Viewer(server, app, state_changed.set)
    autosave = Autosave(workflow, autosave_directory, temporary_directory) if autosave_directory else None
    if autosave:
        page: Page = WorkflowPage(workflow, viewer, FileAccess(options.directory, temporary_directory), autosave)
        autosave.restore()
    elif readings:
        page = SessionPage(workflow, viewer, readings)
    _build_layout(server, page)

    def set_connected(is_connected: bool) -> None:
        """The link outlives the server only if a page is open, so that this page can reconnect."""
        if stopping.is_set():
            return
        page.set_connected(is_connected)
        if is_connected and not options.secret:
            Links(server.port, links.secrets).save(links_path)
        elif not options.secret:
            links_path.unlink(missing_ok=True)

    @server.controller.add("on_server_bind")
    def configure_application(web_server: Any) -> None:
        middlewares = [create_authentication_middleware(secret), create_connection_middleware(set_connected)]
        web_server.app.middlewares[:0] = middlewares
        if isinstance(page, WorkflowPage):
            web_server.app.add_routes(transfers.create_routes(page))

    @server.controller.add("on_server_ready")
    def announce_url(**_: object) -> None:
        set_connected(False)
        url = f"http://{LOOPBACK_HOST}:{server.port}/?secret={secret}"
        print(url, flush=True)
        if options.open_browser:  # through a private file, because other users can read the browser's command line
            redirect_path = temporary_directory / "open.html"
            redirect_path.write_text(f'<meta http-equiv="refresh" content="0;url={url}">')
            webbrowser.open(redirect_path.as_uri())

    port = options.port or links.port
    start_options = {"open_browser": False, "show_connection_info": False, "timeout": 0, "thread": True}
    server_task = server.start(port, exec_mode="task", **start_options)
    stop_on_signal(stopping)
    try:
        while not server_task.done() and not stopping.is_set():
            workflow.poll()
            if state_changed.is_set():
                state_changed.clear()
                with server.state:
                    server.state.ui = page.describe_state()
            elif autosave and not workflow.is_updating:
                autosave.poll()
            await asyncio.sleep(_POLL_INTERVAL_S)
    finally:
        with contextlib.closing(workflow):
            if autosave:
                autosave.save()
    if server_task.done() and server_task.exception():
        raise IgrtError(f"Cannot listen on port {port}. Choose another port.") from server_task.exception()


def _build_layout(server: Any, page: Page) -> None:
    def read_template(name: str) -> str:
        return (_STATIC_DIRECTORY / name).read_text(encoding="utf-8")

    server.enable_module(
        {"serve": {"igrt": str(_STATIC_DIRECTORY)}, "module_scripts": ["igrt/page.js"], "styles": ["igrt/page.css"]}
    )
    server.state.update({"trame__title": "IGRTEnhance", "ui": page.describe_state()})
    server.trigger("run_actions")(page.run_actions)
    steps = read_template("session.html" if isinstance(page, SessionPage) else "steps.html")
    with DivLayout(server):
        html.Div(steps + read_template("status.html"), classes="panel")
        with (
            html.Div(read_template("toolbar.html"), classes="station"),
            html.Div(classes=("['views', ui.views.Green ? 'three-planes' : 'side-by-side']",)),
        ):
            for name in page.viewer.views:
                with html.Div(id=name, classes="view", v_show=f"ui.views.{name}"):
                    client.ServerTemplate(name=name)
                    html.Div(classes="overlay")
                    labels = f"(text, position) in ui.views.{name}?.labels"
                    html.Span("{{ text }}", v_for=labels, classes=("position",))
