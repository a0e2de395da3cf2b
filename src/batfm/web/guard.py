"""Who may talk to the app: this machine's own pages on loopback, and token holders anywhere."""

import secrets
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from batfm.errors import BatfmError

UPLOADS = "/api/uploads"
_MOST_JSON_BYTES = 16_384
_SHORTEST_TOKEN = 16
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ip_address(host or "").is_loopback
    return host == "localhost"


def token_for(host: str, given: str | None) -> str | None:
    if given and (
        len(given) < _SHORTEST_TOKEN
        or not given.replace("-", "").replace("_", "").isalnum()
        or not given.isascii()
    ):
        raise BatfmError(f"a token is {_SHORTEST_TOKEN} or more letters, digits, - and _")
    return given or (None if is_loopback(host) else secrets.token_urlsafe(24))


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._answer(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_guarded)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        headers, path = request.headers, request.scope["path"]
        host, is_front_page = headers.get("host", ""), (request.method, path) == ("GET", "/")
        # Another site can point its own name at 127.0.0.1, but cannot change what Host says.
        if not self._token and not is_loopback(_hostname(host)):
            return _refusal(403, "this server answers only to localhost")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        origin = headers.get("origin", f"http://{host}")
        if origin.partition("://")[2] != host or (is_foreign and not is_front_page):
            return _refusal(403, "requests from other origins are refused")
        if self._token:
            cookie = f"batfm-{request.scope['server'][1]}"  # cookies ignore ports
            if is_front_page and self._is_token(request.query_params.get("token", "")):
                response = RedirectResponse("/", 303)
                response.set_cookie(cookie, self._token, httponly=True, samesite="lax")
                return response
            bearer = headers.get("authorization", "").removeprefix("Bearer ")
            if not (self._is_token(bearer) or self._is_token(request.cookies.get(cookie, ""))):
                return _refusal(401, "open the link with the token that `batfm serve` printed")
        is_long = int(headers.get("content-length", 0)) > _MOST_JSON_BYTES
        if path != UPLOADS and (is_long or "transfer-encoding" in headers):
            return _refusal(
                413, f"a request must state its length, of up to {_MOST_JSON_BYTES} bytes"
            )
        return None

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(
            offered.encode(errors="replace"), (self._token or "").encode()
        )


def _hostname(host: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname
    return None


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
