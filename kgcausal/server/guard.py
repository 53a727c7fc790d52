"""Who may ask. Histories are personal data, and any page in a browser can send to loopback."""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgcausal.base.errors import KgcausalError

SHORTEST_TOKEN = 16
_PUBLIC = re.compile(r"/(|docs|openapi\.json|api/health|static/[\w.]+)")  # these hold no data
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or bool((found := _address(host)) and found.is_loopback)


def check_exposure(hosts: Collection[str], token: str | None) -> None:
    if token is not None and not re.fullmatch(rf"[!-~]{{{SHORTEST_TOKEN},}}", token):
        raise KgcausalError(f"a token has {SHORTEST_TOKEN} or more ASCII characters, and no spaces")
    for host in (host for host in hosts if token is None and not is_loopback(host)):
        raise KgcausalError(
            f"serving as {host!r} would show users' histories beyond this machine: "
            "set a token (KGCAUSAL_TOKEN or --token)"
        )


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], token: str | None) -> None:
        self._app, self._hosts = app, {host.lower() for host in hosts}
        self._token = None if token is None else token.encode()

    def _is_ours(self, header: str) -> bool:
        """Another site can point a name of its own at this machine, but not an address."""
        if not (match := _HOST.fullmatch(header.lower())):
            return False
        host = match[1] or match[2]
        return is_loopback(host) or host in self._hosts or bool(self._token and _address(host))

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if not self._is_ours(headers.get("host", "")):
            return 400, "the Host header is not this server's: name it with --allow-host"
        if _PUBLIC.fullmatch(scope["path"]):
            return None
        foreign = (origin := headers.get("origin")) and not self._is_ours(origin.split("//")[-1])
        if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return 403, "pages from elsewhere may not call this server"
        if self._token is None:
            peer = _address((scope.get("client") or [""])[0])
            if peer and not peer.is_loopback:
                return 403, "without a token, this server answers its own machine only"
            return None
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._token):
            return 401, "this server needs its token, as Authorization: Bearer TOKEN"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            app = JSONResponse({"detail": detail}, status, challenge)
        await app(scope, receive, send_marked)
