"""The routes, behind their guard."""

import asyncio
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from paddle_u2.errors import UserError
from paddle_u2.server import paddlespeech
from paddle_u2.server.guards import Access, Guard
from paddle_u2.server.limits import Busy
from paddle_u2.server.openai import Endpoint, error_response
from paddle_u2.server.service import Service
from paddle_u2.streaming.base import StreamingModel

STATIC = Path(__file__).with_name("static")
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; frame-ancestors 'none'"
}


class PageFiles(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update(PAGE_HEADERS)
        return response


def make_app(service: Service, recogniser: StreamingModel | None, access: Access) -> ASGIApp:
    """`recogniser` transcribes uploads. It is the service's model, unless that translates."""
    app, model = FastAPI(openapi_url=None), service.model
    translator = model if model.engine.spec.translates else None
    app.post("/v1/audio/transcriptions")(Endpoint(service, "transcribe", recogniser).answer)
    app.post("/v1/audio/translations")(Endpoint(service, "translate", translator).answer)
    app.mount("/static", PageFiles(directory=STATIC))

    @app.websocket(paddlespeech.PATH)
    async def stream(socket: WebSocket) -> None:
        # In a task of its own, a message does not wake every layer of middleware above it.
        await asyncio.create_task(paddlespeech.Conversation(service, socket).run())

    @app.get("/")
    async def page() -> Response:
        return FileResponse(STATIC / "index.html", headers=PAGE_HEADERS)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {
            "status": "ok",
            "streams": len(service.streams),
            "capacity": service.capacity(),
            "chunk_size": model.default_config.chunk_size,
            "chunk_seconds": service.chunk_seconds(model.default_config),
            "translates": translator is not None,
            "needs_token": access.token is not None,
        }

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def refuse(request: Request, error: Exception) -> Response:
        status, message = 503 if isinstance(error, Busy) else 400, str(error)
        if isinstance(error, HTTPException):
            status, message = error.status_code, error.detail
        service.metrics.refusals.labels(status).inc()
        return error_response(status, message)

    for kind in (UserError, Busy, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, refuse)
    app.add_exception_handler(500, lambda *_: error_response(500, "see the server's log"))
    guarded = Guard(app, service, access)
    return CORSMiddleware(guarded, access.origins, ["GET", "POST"], allow_headers=["*"])
