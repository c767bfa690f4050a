"""uvicorn, set up for many small messages, with limits on connections and a gentle shutdown."""

import socket
import sys
import time
from typing import Any

import anyio
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from paddle_u2.errors import UserError
from paddle_u2.server.memory import give_back_freed_memory
from paddle_u2.server.service import Service

UNREAD_MS = 120_000


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise UserError(f"cannot listen there: {error}; change --host or --port") from None
    if sys.platform == "linux":  # closing waits for a peer that has stopped reading; this ends that
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_MS)
    return listening


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._service, limits = service, service.limits
        self._quiet_since: dict[tuple[H11Protocol, object], float] = {}

        class Counted(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                if len(self.connections) > limits.connections:
                    transport.abort()

        super().__init__(
            uvicorn.Config(
                app,
                http=Counted,
                ws="websockets-sansio",
                ws_max_size=limits.message_bytes,
                ws_per_message_deflate=False,  # audio does not shrink, and trying is slow
                ws_ping_interval=None,  # the pong of a client that is being slowed comes late
                timeout_graceful_shutdown=limits.shutdown_seconds,
                lifespan="off",
                log_config=None,
                log_level="warning",  # below that, it logs addresses, and a token may be in them
            )
        )

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            self._drop_quiet_connections()
            if self._service.was_used and not (self._service.listening or self._service.uploads):
                self._service.was_used = False
                give_back_freed_memory()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        self._service.stop_listening()
        # uvicorn would cut WebSockets off, so they first get their text, and close by themselves.
        with anyio.move_on_after(self._service.limits.shutdown_seconds):
            while not self.force_exit and not all(
                isinstance(each, H11Protocol) for each in self.server_state.connections
            ):
                await anyio.sleep(0.02)
        await super().shutdown(sockets)

    def _drop_quiet_connections(self) -> None:
        """uvicorn alone would wait for a request's headers for ever."""
        now = time.monotonic()
        self._quiet_since = {
            (each, each.cycle): self._quiet_since.get((each, each.cycle), now)
            for each in self.server_state.connections
            if isinstance(each, H11Protocol) and (not each.cycle or each.cycle.response_complete)
        }
        for (connection, _), since in self._quiet_since.items():
            if now - since > self._service.limits.idle_seconds:
                connection.transport.abort()
