"""The life cycle of a server: its open pages, and its end."""

import asyncio
import signal
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware


def is_websocket(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


def create_connection_middleware(set_connected: Callable[[bool], None]) -> Middleware:
    """Return middleware that calls ``set_connected`` when the first WebSocket opens, and when the last one closes."""
    open_count = 0

    @web.middleware
    async def count_connections(request: web.Request, handler: Handler) -> web.StreamResponse:
        nonlocal open_count
        if not is_websocket(request):
            return await handler(request)
        open_count += 1
        try:
            if open_count == 1:
                set_connected(True)
            return await handler(request)
        finally:
            open_count -= 1
            if open_count == 0:
                set_connected(False)

    return count_connections


def stop_on_signal(stopping: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    for signal_name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, signal_name), lambda *_: loop.call_soon_threadsafe(stopping.set))
