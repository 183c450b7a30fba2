"""Middleware that requires the server's secret and a same-origin request."""

import hashlib
import hmac
from secrets import compare_digest

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LOOPBACK_HOST = "127.0.0.1"
_SECURITY_HEADERS = {
    # Vue compiles its templates in the browser, and the rendered views are blobs.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_authentication_middleware(secret: str, host: str = LOOPBACK_HOST) -> Middleware:
    """Return middleware that accepts ``secret`` from the query string or from the cookie that it sets."""
    cookie_name = "igrt_" + hashlib.sha256(secret.encode()).hexdigest()[:8]  # browsers share cookies between ports

    @web.middleware
    async def authenticate_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.endswith("/ping"):
            # A disconnected page checks this proof before it sends its secret to whatever now listens on the port.
            nonce = request.query.get("nonce", "").encode(errors="replace")
            return web.Response(text=hmac.new(secret.encode(), nonce, "sha256").hexdigest())
        received_secret = request.query.get("secret") or request.cookies.get(cookie_name, "")
        has_secret = compare_digest(received_secret.encode(errors="replace"), secret.encode())
        # Any port is accepted, because of SSH tunnels.
        is_expected_host = request.host.partition(":")[0].lower() in (host.lower(), LOOPBACK_HOST, "localhost")
        # A page from another local server would send the cookie too.
        expected_origin = f"{request.scheme}://{request.host}"
        is_same_origin = request.headers.get("Origin", expected_origin) == expected_origin
        if not (has_secret and is_expected_host and is_same_origin):
            raise web.HTTPForbidden(text="Open the complete URL that igrt serve printed, including the secret.")
        response = await handler(request)
        if not response.prepared:
            response.headers.update(_SECURITY_HEADERS)
            response.set_cookie(cookie_name, secret, httponly=True, samesite="Strict", secure=request.secure)
        return response

    return authenticate_request
