"""uvicorn, set up for many small messages, with limits on connections and a gentle shutdown."""

import socket
import time
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from paddle_u2.errors import UserError
from paddle_u2.server.service import Service


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise UserError(f"cannot listen there: {error}; change --host or --port") from None


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._service, limits = service, service.limits

        class Connection(H11Protocol):
            """uvicorn alone would wait for a request's headers for ever."""

            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                self.quiet_since = time.monotonic()
                if len(self.connections) > limits.connections:
                    transport.abort()

        super().__init__(
            uvicorn.Config(
                app,
                http=Connection,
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
            now = time.monotonic()
            for each in [x for x in self.server_state.connections if isinstance(x, H11Protocol)]:
                if each.cycle and not each.cycle.response_complete:
                    each.quiet_since = now
                elif now > each.quiet_since + self._service.limits.idle_seconds:
                    each.transport.abort()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        await self._service.finish_streams()
        await super().shutdown(sockets)
