"""Decides, before any route sees a request, whether it may come in."""

import asyncio
import ipaddress
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from paddle_u2.server.openai import error_response
from paddle_u2.server.service import Service

PUBLIC_PATHS = ("/", "/health")
PUBLIC_FOLDER = "/static/"


@dataclass(frozen=True)
class Access:
    host: str  # the address that the server listens on
    token: str | None = None
    hosts: Sequence[str] = ()  # other names that it goes by
    origins: Sequence[str] = ()  # other sites whose pages may use it

    def knows(self, host_header: str) -> bool:
        """A foreign name may be an attacker's, pointed at this machine. An address cannot be."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if is_loopback(name) or name in map(str.lower, [self.host, *self.hosts]):
            return True
        is_ours = name == socket.gethostname().lower() or _address(name) is not None
        return is_ours and not is_loopback(self.host)


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    service: Service
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(HTTPConnection(scope)):
            self.service.metrics.refusals.labels(refusal[0]).inc()
            return await error_response(*refusal)(scope, receive, send)
        scope["query_string"] = b""  # so that nothing further in can record the token
        await self.app(scope, self._limited(receive) if scope["type"] == "http" else receive, send)

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        access, headers, path = self.access, request.headers, request.scope["path"]
        host, origin = headers.get("host", ""), headers.get("origin")
        if not access.knows(host):
            return 403, "the server does not go by this Host; name it with --allow_host"
        if origin not in (None, f"http://{host}", f"https://{host}", *access.origins):
            return 403, "pages of other origins are refused; name this one with --allow_origin"
        is_public = path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDER)
        if access.token and not is_public:
            scheme, _, bearer = headers.get("authorization", "").partition(" ")
            offers = [request.query_params.get("token", ""), bearer * (scheme.lower() == "bearer")]
            if not any(secrets.compare_digest(x.encode(), access.token.encode()) for x in offers):
                return 401, "give the server's token, as the API key or as ?token= in the address"
        if int(headers.get("content-length", 0)) > self.service.limits.upload_bytes:
            return self._too_large()
        return None

    def _limited(self, receive: Receive) -> Receive:
        """Stops a body that stalls, or that outgrows the limit without having stated its size."""
        limits, size, is_complete = self.service.limits, 0, False

        async def limited() -> Message:
            nonlocal size, is_complete
            try:
                message = await asyncio.wait_for(
                    receive(), None if is_complete else limits.idle_seconds
                )
            except asyncio.TimeoutError:
                raise HTTPException(408, f"nothing came for {limits.idle_seconds:g} s") from None
            size, is_complete = size + len(message.get("body", b"")), not message.get("more_body")
            if size > limits.upload_bytes:
                raise HTTPException(*self._too_large())
            return message

        return limited

    def _too_large(self) -> tuple[int, str]:
        megabytes = self.service.limits.upload_bytes / 2**20
        return 413, f"the upload is over {megabytes:g} MB; compress it, or send it in parts"
