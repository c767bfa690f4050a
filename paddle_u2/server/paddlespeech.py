"""PaddleSpeech's WebSocket protocol: `start`, one reply to each piece of audio, then `end`."""

import asyncio
import json
import math
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from typing import Any, Literal

import anyio
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field

from paddle_u2.errors import UserError
from paddle_u2.server.fields import count_hotwords, parse
from paddle_u2.server.limits import MAX_CHUNK_SIZE, MAX_RATE, MIN_RATE, Busy
from paddle_u2.server.service import Service
from paddle_u2.server.session import REST_SECONDS, Session
from paddle_u2.streaming.results import StreamResult, TranslationResult
from paddle_u2.streaming.subtitles import subtitles
from paddle_u2.text.words import join_words

PATH = "/paddlespeech/asr/streaming"
NORMAL, GOING_AWAY, BAD_REQUEST, TRY_LATER = 1000, 1001, 1008, 1013
READY = json.dumps({"status": "ok", "signal": "server_ready"})
NOT_UNDERSTOOD = json.dumps({"status": "ok", "message": "no valid json data"})
MAX_REASON_BYTES = 123
LONG_MESSAGE_BYTES = 2**15
SHOWN_SEGMENTS = 20  # finals that a partial reply repeats, so that its size stays flat for hours


class Start(BaseModel, strict=True):
    sample_rate: int = Field(default=16000, ge=MIN_RATE, le=MAX_RATE)
    chunk_size: int | None = Field(default=None, ge=1, le=MAX_CHUNK_SIZE)
    hotwords: Any = ()
    subtitles: list[Literal["srt", "vtt"]] = Field(default=[], max_length=2)


class Conversation:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        self._session: Session | None = None
        self._options = Start()
        self._reported = 0  # finals
        self._repeatable: tuple[tuple[int, int], str] = (-1, 0), ""

    async def run(self) -> None:
        await self._socket.accept()
        service, listening = self._service, anyio.CancelScope()
        with ExitStack() as held, suppress(WebSocketDisconnect):
            service.listening.add(listening)
            held.callback(service.listening.remove, listening)
            try:
                reason = None
                with listening:
                    reason = await self._listen(listening, held)
                reason = reason or ("shutdown" if service.stopping else "idle")
                last, code = await self._finished(reason), NORMAL if reason == "end" else GOING_AWAY
            except (UserError, Busy) as error:
                reason, code = str(error), TRY_LATER if isinstance(error, Busy) else BAD_REQUEST
                last = {"status": "error", "message": reason}
                service.metrics.refusals.labels(code).inc()
            with anyio.move_on_after(service.limits.idle_seconds):  # it may have stopped reading
                await self._socket.send_text(json.dumps(last))
                await self._socket.close(
                    code, reason.encode("ascii", "replace")[:MAX_REASON_BYTES].decode()
                )

    async def _listen(self, listening: anyio.CancelScope, held: ExitStack) -> str | None:
        """Until the client ends, or `listening` is cancelled for idleness or a shutdown."""
        limits, renewed, reply = self._service.limits, -math.inf, ""
        while not self._service.stopping:
            if time.monotonic() > renewed + limits.idle_seconds / 50:  # timers are not free
                listening.deadline = anyio.current_time() + limits.idle_seconds
                renewed = time.monotonic()
            if reply:
                await self._socket.send_text(reply)
            if self._session and self._session.seconds >= limits.stream_seconds:
                return "length"
            message = await self._socket.receive()
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            if (audio := message.get("bytes")) is not None:
                if self._session is None:
                    raise UserError('send {"signal": "start"} before any audio')
                if len(audio) > LONG_MESSAGE_BYTES:  # our time on it is not the client's idleness
                    listening.deadline, renewed = math.inf, -math.inf
                await self._session.hear(audio)
                reply = self._partial_reply(self._session)
            elif (command := _command(message["text"])).get("signal") == "start":
                await self._start(command, held)
                reply = READY
            elif command.get("signal") == "end":
                return "end"
            else:
                await asyncio.sleep(REST_SECONDS)
                reply = NOT_UNDERSTOOD
        return None

    async def _start(self, command: dict[str, Any], held: ExitStack) -> None:
        if self._session:
            raise UserError("this stream has started already; open a connection for each stream")
        service, model = self._service, self._service.model
        self._options = options = parse(Start, command)
        count_hotwords(options.hotwords, service.limits)
        config = model.default_config
        config = replace(config, chunk_size=options.chunk_size or config.chunk_size)
        held.enter_context(service.admit_stream(config))
        stream = await asyncio.to_thread(model.stream, config, hotwords=options.hotwords)
        self._session = session = Session(
            service, stream, options.sample_rate, service.chunk_seconds(config)
        )
        held.callback(lambda: service.metrics.audio.labels("stream").inc(session.seconds))

    def _partial_reply(self, session: Session) -> str:
        session.collect()
        state = session.chunks, len(session.finals)
        if state == self._repeatable[0]:  # as after most packets
            return self._repeatable[1]
        drafts = session.drafts()
        reply = {
            **self._texts([*session.finals[-SHOWN_SEGMENTS:], *drafts], "result", "translation"),
            **self._texts(drafts, "partial", "partial_translation"),
            "chunks": session.chunks,
            "finals": [],
        }
        self._repeatable = state, json.dumps(reply)
        finals = self._new_finals(session)
        return json.dumps(reply | {"finals": finals}) if finals else self._repeatable[1]

    async def _finished(self, reason: str) -> dict[str, Any]:
        if (session := self._session) is None:
            if reason == "shutdown":
                raise Busy("the server is stopping")
            raise UserError(f'{reason} before {{"signal": "start"}}; send that first')
        with self._service.metrics.finals.time():
            await session.finish()
        words = (word for final in session.finals for word in final.words)
        reply = {
            "status": "ok",
            "signal": "finished",
            **self._texts(session.finals, "result", "translation"),
            "times": [{"w": x.word, "bg": round(x.start, 3), "ed": round(x.end, 3)} for x in words],
            "finals": self._new_finals(session),
            "reason": reason,
        }
        for kind in self._options.subtitles:
            reply[kind] = await asyncio.to_thread("".join, subtitles(session.finals, kind))
        return reply

    def _new_finals(self, session: Session) -> list[dict[str, Any]]:
        new = slice(self._reported, len(session.finals))
        self._reported = new.stop
        return [
            {
                **self._texts([each], "text", "translation"),
                "first_pass": _transcript(first_pass),
                "start": each.start,
                "end": each.end,
                "words": list(map(asdict, each.words)),
            }
            for each, first_pass in zip(session.finals[new], session.first_passes[new], strict=True)
        ]

    def _texts(self, results: list[StreamResult], heard: str, translated: str) -> dict[str, str]:
        """A model that only translates has its translation under both keys."""
        texts = {heard: _join(map(_transcript, results))}
        if self._service.model.engine.spec.translates:
            texts[translated] = _join(each.text for each in results)
        return texts


def _transcript(result: StreamResult) -> str:
    if isinstance(result, TranslationResult) and result.transcript is not None:
        return result.transcript
    return result.text


def _join(texts: Iterable[str]) -> str:
    return join_words([text for text in texts if text])


def _command(text: str) -> dict[str, Any]:
    try:
        command = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return command if isinstance(command, dict) else {}
