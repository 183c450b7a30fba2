"""The server of a whole study: one port, with a private link for each observer.

Each observer has a scene in a separate process, so one observer's work neither delays nor reveals another's.
"""

import asyncio
import contextlib
import ipaddress
import json
import socket
import ssl
import sys
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from igrt.errors import IgrtError
from igrt.study.folder import Study
from igrt.web.authentication import create_authentication_middleware
from igrt.web.connections import create_connection_middleware, is_websocket, stop_on_signal
from igrt.web.links import Links, get_links_path

_IDLE_TIMEOUT_S = 600
_HEARTBEAT_S = 20


def serve_study(study: Study, host: str, port: int, certificate_path: Path | None, renew_links: bool) -> None:
    """Print each observer's link, and serve the study until interrupted."""
    asyncio.run(_run_server(study, host, port, _create_tls_context(host, certificate_path), renew_links))


def _create_tls_context(host: str, certificate_path: Path | None) -> ssl.SSLContext | None:
    try:
        address = ipaddress.ip_address(socket.gethostbyname(host))
    except (OSError, UnicodeError) as error:
        raise IgrtError(f"host must be a name or an IPv4 address of this computer, got {host!r}.") from error
    if address.is_unspecified:
        raise IgrtError(f"host must be the name or address that observers use for this computer, got {host!r}.")
    if certificate_path is None:
        if not address.is_loopback:
            raise IgrtError(f"A certificate is required on {host}, or the images would cross the network unencrypted.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate_path)
    except OSError as error:
        raise IgrtError(f"{certificate_path} must be a PEM file with a certificate and its private key.") from error
    return context


async def _run_server(study: Study, host: str, port: int, tls: ssl.SSLContext | None, renew_links: bool) -> None:
    links_path = get_links_path([study.directory.resolve(), study.design.id, study.observers])
    if renew_links:
        links_path.unlink(missing_ok=True)
    links = Links.load(links_path, len(study.observers))
    stop_on_signal(stopping := asyncio.Event())
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as client:
        application, proxies = web.Application(), []
        for number, (observer, secret) in enumerate(zip(study.observers, links.secrets, strict=True), start=1):
            proxies.append(proxy := _ObserverProxy(study, observer, secret, client))
            middlewares = [
                create_authentication_middleware(secret, host),
                create_connection_middleware(proxy.set_connected),
            ]
            observer_application = web.Application(middlewares=middlewares)
            observer_application.router.add_get("/{path:.*}", proxy.forward_request)
            application.add_subapp(f"/{number}/", observer_application)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, socket.gethostbyname(host), port or links.port, ssl_context=tls).start()
        except OSError as error:
            raise IgrtError(f"Cannot listen on port {port or links.port} of {host}. Choose another.") from error
        links.port = runner.addresses[0][1]
        links.save(links_path)
        for number, (observer, secret) in enumerate(zip(study.observers, links.secrets, strict=True), start=1):
            print(
                f"{observer}: {'https' if tls else 'http'}://{host}:{links.port}/{number}/?secret={secret}", flush=True
            )
        await stopping.wait()
        await asyncio.gather(runner.cleanup(), *(proxy.stop_process() for proxy in proxies))


class _ObserverProxy:
    """Forwards one observer's requests to a process, which runs only while the observer uses it."""

    def __init__(self, study: Study, observer: str, secret: str, client: aiohttp.ClientSession) -> None:
        self._request_line = json.dumps([str(study.directory.resolve()), observer, secret]) + "\n"
        self._client = client
        self._process: asyncio.subprocess.Process | None = None
        self._url = URL()
        self._lock = asyncio.Lock()
        self._idle_task: asyncio.Task[None] | None = None

    def set_connected(self, is_connected: bool) -> None:
        if self._idle_task is not None:
            self._idle_task.cancel()
        self._idle_task = None if is_connected else asyncio.create_task(self.stop_process(_IDLE_TIMEOUT_S))

    async def stop_process(self, delay_s: float = 0) -> None:
        await asyncio.sleep(delay_s)
        async with self._lock:
            process, self._process = self._process, None
            if process is not None and process.stdin is not None:
                process.stdin.close()
                await process.wait()

    async def forward_request(self, request: web.Request) -> web.StreamResponse:
        base_url = await self._start_process()
        url = base_url.with_path(request.match_info["path"] or "index.html", keep_query=True)
        try:
            if is_websocket(request):
                return await self._forward_websocket(request, url)
            async with self._client.get(url) as response:
                return web.Response(
                    body=await response.read(), status=response.status, content_type=response.content_type
                )
        except aiohttp.ClientError as error:
            raise web.HTTPBadGateway(text="Your session has stopped. Reload this page.") from error

    async def _start_process(self) -> URL:
        async with self._lock:
            if self._process is None or self._process.returncode is not None:
                pipe = asyncio.subprocess.PIPE
                command = (sys.executable, "-Pm", "igrt.web.observer_process")
                process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
                assert process.stdin is not None and process.stdout is not None
                process.stdin.write(self._request_line.encode())
                line = (await process.stdout.readline()).decode(errors="replace").strip()
                if not line.startswith("http://"):
                    process.stdin.close()
                    raise web.HTTPServiceUnavailable(text=line or "Your session could not start.")
                self._process, self._url = process, URL(line)
                self.set_connected(False)
            return self._url

    async def _forward_websocket(self, request: web.Request, url: URL) -> web.WebSocketResponse:
        type Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

        async def copy_messages(source: Socket, target: Socket) -> None:
            with contextlib.suppress(ConnectionError):
                async for message in source:
                    if message.type in (aiohttp.WSMsgType.BINARY, aiohttp.WSMsgType.TEXT):
                        await (target.send_str if isinstance(message.data, str) else target.send_bytes)(message.data)
            await target.close()

        async with self._client.ws_connect(url, max_msg_size=0) as upstream:
            downstream = web.WebSocketResponse(heartbeat=_HEARTBEAT_S, compress=False)
            await downstream.prepare(request)
            await asyncio.gather(copy_messages(downstream, upstream), copy_messages(upstream, downstream))
        return downstream
