"""uvicorn, set up for many small messages, with limits on connections and a gentle shutdown."""

import logging
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

import anyio
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from paddle_u2.errors import UserError
from paddle_u2.server.limits import SMALL_FRAME_BYTES, SMALL_FRAMES_A_SECOND, SMALL_FRAMES_AT_ONCE
from paddle_u2.server.memory import give_back_freed_memory
from paddle_u2.server.service import Service

UNREAD_MS = 120_000
TICK_SECONDS = 0.1  # uvicorn's
FAREWELL_SECONDS = 5  # for last replies to be made and read
PARSED_BYTES = 4096  # at a time, so that a flood is seen before all of it has been parsed


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "there is no such address"
        raise UserError(
            f"cannot listen on {host}, port {port}: {cause}; change --host or --port"
        ) from None
    if sys.platform == "linux":  # closing waits for a peer that has stopped reading; this ends that
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNREAD_MS)
    return listening


class Metered(WebSocketsSansIOProtocol):
    """Drops a client that floods the parser with tiny frames, of whatever kind."""

    _allowance, _counted_at = 0.0, 0.0

    def data_received(self, data: bytes) -> None:
        now = time.monotonic()
        self._allowance += (now - self._counted_at) * SMALL_FRAMES_A_SECOND
        self._counted_at = now
        for at in range(0, len(data), PARSED_BYTES):
            part = data[at : at + PARSED_BYTES]
            earned = len(part) / SMALL_FRAME_BYTES
            self._allowance = min(self._allowance + earned, SMALL_FRAMES_AT_ONCE)
            if not self.transport.is_closing():
                super().data_received(part)

    def handle_events(self) -> None:
        self._allowance -= len(self.conn.events)
        if self._allowance >= 0:
            return super().handle_events()
        self.conn.fail(1008, "too many tiny messages; send 10 ms of audio or more in each")
        self.transport.writelines(self.conn.data_to_send())
        self.transport.abort()


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith("Invalid UTF-8")


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._service, limits = service, service.limits
        self._quiet_since: dict[tuple[H11Protocol, object], float] = {}
        self._hurries = False
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # only clients' mistakes
        logging.getLogger("uvicorn.error").addFilter(_is_our_fault)

        class Counted(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                if len(self.connections) > limits.connections:
                    transport.abort()

        super().__init__(
            uvicorn.Config(
                app,
                http=Counted,
                ws=Metered,
                ws_max_size=limits.message_bytes,
                ws_per_message_deflate=False,  # audio does not shrink, and trying is slow
                ws_ping_interval=None,  # the pong of a client that is being slowed comes late
                timeout_graceful_shutdown=FAREWELL_SECONDS,
                lifespan="off",
                log_config=None,
                log_level="error",  # below that are clients' mistakes, and addresses with tokens
            )
        )

    def handle_exit(self, sig: int, frame: object) -> None:
        """A second signal ends the time of grace. Clients still get their last replies."""
        self._hurries, self.should_exit = self.should_exit, True

    async def on_tick(self, counter: int) -> bool:
        self._service.tick(TICK_SECONDS)
        if counter % 10 == 0:
            self._drop_quiet_connections()
            if self._service.was_used and not (self._service.callers or self._service.uploads):
                self._service.was_used = False
                give_back_freed_memory()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        service, connections = self._service, self.server_state.connections
        service.begin_to_stop()
        await self._wait(
            service.limits.shutdown_seconds,
            lambda: self._hurries or not (service.callers or service.uploads),
        )
        service.cut_short()
        # uvicorn would cut WebSockets off, so they first get their text, and close by themselves.
        await self._wait(
            FAREWELL_SECONDS,
            lambda: not (self.server_state.tasks or Metered in map(type, connections)),
        )
        for each in list(connections):
            if each.transport.get_write_buffer_size():  # it has stopped reading
                each.transport.abort()
        await super().shutdown(sockets)

    async def _wait(self, seconds: float, is_over: Callable[[], bool]) -> None:
        with anyio.move_on_after(seconds):
            while not is_over():
                await anyio.sleep(TICK_SECONDS)
                self._service.tick(TICK_SECONDS)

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
