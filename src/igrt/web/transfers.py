"""HTTP routes for uploads and downloads. Their errors are shown in the page's status bar."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from aiohttp import web

from igrt.errors import IgrtError
from igrt.web.workflow_page import WorkflowPage

_POLL_INTERVAL_S = 0.05


def create_routes(page: WorkflowPage) -> list[web.RouteDef]:
    jobs, files = page.workflow.jobs, page.files

    async def wait_for_job() -> None:
        """Starting another job would cancel the running one."""
        while jobs.is_busy:
            await asyncio.sleep(_POLL_INTERVAL_S)

    async def handle_upload(request: web.Request) -> web.Response:
        jobs.dismiss_error()
        with jobs.report_errors():
            try:
                path = await files.receive_upload(request)
            except (OSError, ValueError) as error:
                raise IgrtError("The upload failed. Check the server's free disk space, and try again.") from error
            await wait_for_job()
            page.open_input(request.match_info["kind"], path)
            return web.Response()
        return web.Response(status=400)

    async def handle_download(request: web.Request) -> web.Response:
        file_name = request.match_info["file_name"]
        if (export := page.get_exporters().get(file_name)) is None:
            raise web.HTTPNotFound
        with tempfile.TemporaryDirectory(dir=files.upload_directory) as directory, jobs.report_errors():
            path = Path(directory) / "output" / file_name
            path.parent.mkdir()
            await wait_for_job()
            export(path)
            await wait_for_job()
            if any(entry.is_dir() for entry in path.parent.iterdir()):  # a DICOM series, alone or with its contours
                path = Path(shutil.make_archive(f"{directory}/{path.stem}", "zip", path.parent))
            if path.exists():
                return web.Response(body=path.read_bytes(), headers={"X-File-Name": path.name})
        return web.Response(status=400)

    kind_pattern = "{kind:" + "|".join(page.get_loaders()) + "}"
    return [web.post(f"/upload/{kind_pattern}", handle_upload), web.post("/download/{file_name}", handle_download)]
