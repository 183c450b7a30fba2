"""Access control and temporary files, tested over HTTP without a browser."""

import asyncio
import contextlib
import http.client
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import aiohttp
import pytest

from igrt.io.volumes import write_volume
from igrt.web.files import MAX_UPLOAD_BYTES
from support.browser import run_server
from support.observers import create_small_patient
from support.waiting import wait_until

WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "a" * 22 + "==",
    "Sec-WebSocket-Version": "13",
}
ROUTES = [
    ("GET", "/"),
    ("GET", "/ws"),
    ("GET", "/igrt/page.js"),
    ("POST", "/download/dice.csv"),
    ("POST", "/upload/mvct"),
]


@contextlib.contextmanager
def serve_scan(directory):
    scan_path = directory / "scans/a.nrrd"
    write_volume(create_small_patient()[0], scan_path)
    with run_server(scan_path.parent, TMPDIR=directory) as (process, url):
        yield SimpleNamespace(process=process, url=urlsplit(url), scan_path=scan_path, temporary_directory=directory)


def request_status(server, method, path, headers=None):
    with contextlib.closing(
        http.client.HTTPConnection(server.url.hostname, server.url.port, timeout=120)
    ) as connection:
        connection.request(method, path, headers=headers or {})
        return connection.getresponse().status


def upload_scan(server):
    """Upload the scan under a name with parent references, and check that it stays in its upload directory."""

    async def post_form():
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("file", server.scan_path.read_bytes(), filename="../../b.nrrd")
        async with aiohttp.request("POST", server.url._replace(path="/upload/mvct").geturl(), data=form) as response:
            return response.status

    assert asyncio.run(post_form()) == 200
    assert len(list(server.temporary_directory.glob("igrt-*/*/0/b.nrrd"))) == 1


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve_scan(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.mark.parametrize("query", ["", "?secret=wslink-secret"])
@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_server_rejects_request_without_secret(server, method, path, query):
    assert request_status(server, method, path + query, WEBSOCKET_HEADERS) == 403


def test_server_accepts_websocket_with_secret(server):
    assert request_status(server, "GET", f"/ws?{server.url.query}", WEBSOCKET_HEADERS) == 101


def test_server_rejects_other_origin(server):
    headers = WEBSOCKET_HEADERS | {"Origin": "http://127.0.0.1:1"}
    assert request_status(server, "GET", f"/ws?{server.url.query}", headers) == 403


def test_server_rejects_other_host_header(server):
    assert request_status(server, "GET", f"/index.html?{server.url.query}", {"Host": "example.org"}) == 403


def test_server_does_not_publish_served_directory(server):
    assert request_status(server, "GET", f"/a.nrrd?{server.url.query}") == 404


def test_server_rejects_oversized_upload(server):
    headers = {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    assert request_status(server, "POST", f"/upload/mvct?{server.url.query}", headers) == 400


def test_server_binds_only_one_address(server):
    with socket.socket() as other_socket:
        other_socket.bind(("127.0.0.2", server.url.port))  # fails if the server listens on every address


def test_terminated_server_removes_uploads(tmp_path):
    with serve_scan(tmp_path) as server:
        upload_scan(server)
    assert server.process.returncode == 0
    assert not list(tmp_path.glob("igrt-*"))


def test_killed_server_removes_uploads(tmp_path):
    with serve_scan(tmp_path) as server:
        upload_scan(server)
        server.process.kill()
    wait_until(lambda: not list(tmp_path.glob("igrt-*")))
    assert server.scan_path.exists()
