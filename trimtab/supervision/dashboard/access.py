"""Who may use the dashboard, and what the browser may do with its page."""

import hmac
import re
from contextlib import suppress
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trimtab.supervision.gate import refused

HEADERS = {
    # Nothing from elsewhere runs in the page, and no other page may frame it to steal a click.
    "Content-Security-Policy": "default-src 'self'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


class Access:
    """The token travels in a header, never in a cookie, so no other page can borrow it."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = self._refusal(scope["method"], scope["path"], Headers(scope=scope))
        answer = JSONResponse(refused(refusal[1]), refusal[0]) if refusal else self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, method: str, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        # A page elsewhere can point its own name at 127.0.0.1, but the browser still sends that name.
        if not self._token and not is_loopback(re.sub(r":\d+$", "", host)):
            return 403, "Without a token, the dashboard answers only as localhost."
        if not path.startswith("/api/"):
            return None  # the page itself holds no data, and asks for the token
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return 403, "Other web pages may not use the dashboard."
        if self._token:
            offered = headers.get("authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest(offered.encode(), self._token.encode()):
                return 401, "The token is missing or wrong."
        # A form cannot send this type, and another page's script would need leave, which is never given.
        if method == "POST" and headers.get("content-type", "").partition(";")[0] != "application/json":
            return 415, "Send application/json."
        return None
