"""Decides who may use the server.

On loopback, any program on the machine may use it, but another website may not through a browser.
Such a request is recognised by its origin headers, or by naming the other site as its host. On any
other address, every request needs the token.
"""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


def guard(token: str | None) -> Any:
    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = _refuse(request, token)
        try:
            response = await handler(request) if response is None else response
        except web.HTTPException as error:  # no such route, or too long a body
            response = refusal(error.status, error.text or error.reason)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return middleware


def _refuse(request: web.Request, token: str | None) -> web.StreamResponse | None:
    headers = request.headers
    name = request.host.rpartition(":")[0] if request.host[-1:].isdigit() else ""
    if token is None and not is_loopback((name or request.host).strip("[]")):
        return refusal(403, "Without a token, the server answers only as localhost or 127.0.0.1.")
    if not request.path.startswith(("/api/", "/metrics", "/drpc/")):
        return None  # the page itself holds no data
    if token is not None:
        given = headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            return refusal(401, "Send the server's token, as `Authorization: Bearer ...`.")
        return None  # another site cannot make a browser send this header
    foreign = headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    if foreign or headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
        return refusal(403, "Other sites may not use this server.")
    posted = request.method == "POST" and request.path.startswith("/api/")
    if posted and request.content_type != "application/json":
        return refusal(415, "Send a JSON object, with `Content-Type: application/json`.")
    return None
