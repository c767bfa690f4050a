"""PaddleSpeech's WebSocket protocol: `start`, one reply to each piece of audio, then `end`."""

import asyncio
import json
import logging
from bisect import bisect
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import accumulate
from typing import Any, Literal

import anyio
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field

from paddle_u2.errors import UserError
from paddle_u2.server.fields import count_hotwords, parse
from paddle_u2.server.limits import MAX_CHUNK_SIZE, MAX_RATE, MIN_RATE, REPLY_BYTES, STOPPING, Busy
from paddle_u2.server.service import Caller, Service
from paddle_u2.server.session import REST_SECONDS, Session
from paddle_u2.streaming.results import StreamResult
from paddle_u2.streaming.subtitles import subtitles
from paddle_u2.text.words import join_words

PATH = "/paddlespeech/asr/streaming"
NORMAL, GOING_AWAY, BAD_REQUEST, FAULT, TRY_LATER = 1000, 1001, 1008, 1011, 1013
READY = json.dumps({"status": "ok", "signal": "server_ready"})
NOT_UNDERSTOOD = json.dumps({"status": "ok", "message": "no valid json data"})
MAX_REASON_BYTES = 123
SHOWN_SEGMENTS = 20  # finals that a partial reply repeats, so that its size stays flat for hours
_compact = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


class Start(BaseModel, strict=True):
    sample_rate: int = Field(default=16000, ge=MIN_RATE, le=MAX_RATE, strict=False)  # 16000.0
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
        service, caller = self._service, Caller()
        with ExitStack() as held, suppress(WebSocketDisconnect):
            service.callers.add(caller)
            held.callback(service.callers.remove, caller)
            try:
                reason = None
                with caller.listening:  # which is cancelled for idleness, or a shutdown
                    reason = await self._listen(caller, held)
                reason = reason or ("shutdown" if service.stopping else "idle")
                last, code = await self._finished(reason), NORMAL if reason == "end" else GOING_AWAY
            except WebSocketDisconnect:
                raise
            except Exception as error:
                reason, code = str(error), TRY_LATER if isinstance(error, Busy) else BAD_REQUEST
                if not isinstance(error, UserError | Busy):
                    logging.getLogger("uvicorn.error").exception("A stream failed")
                    reason, code = "the server failed; see its log", FAULT
                last = json.dumps({"status": "error", "message": reason})
                service.metrics.refusals.labels(code).inc()
            with anyio.move_on_after(service.limits.idle_seconds):  # it may have stopped reading
                await self._socket.send_text(last)
                await self._socket.close(
                    code, reason.encode("ascii", "replace")[:MAX_REASON_BYTES].decode()
                )

    async def _listen(self, caller: Caller, held: ExitStack) -> str:
        """Returns why the stream ends."""
        while not self._session or self._session.seconds < self._service.limits.stream_seconds:
            message = await self._socket.receive()
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            if (audio := message.get("bytes")) is not None:
                if self._session is None:
                    raise UserError('send {"signal": "start"} before any audio')
                caller.is_served = bool(audio)
                await self._session.hear(audio)
                reply = self._partial_reply(self._session)
            elif (command := _command(message["text"])).get("signal") == "start":
                caller.is_served = True
                await self._start(command, held)
                reply = READY
            elif command.get("signal") == "end":
                return "end"
            else:
                await asyncio.sleep(REST_SECONDS)
                reply = NOT_UNDERSTOOD
            if caller.is_served and not self._service.stopping:
                caller.waited = 0.0
            caller.is_served = False
            await self._socket.send_text(reply)
        return "length"

    async def _start(self, command: dict[str, Any], held: ExitStack) -> None:
        if self._session:
            raise UserError("this stream has started already; open a connection for each stream")
        service, model = self._service, self._service.model
        self._options = options = parse(Start, command)
        count_hotwords(options.hotwords, service.limits)
        config = model.default_config
        config = replace(config, chunk_size=options.chunk_size or config.chunk_size)
        held.enter_context(service.admit_stream(config))
        stream = await asyncio.to_thread(service.open_stream, config, hotwords=options.hotwords)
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
        self._repeatable = state, _compact(reply)
        finals = self._new_finals(session)
        return _compact(reply | {"finals": finals}) if finals else self._repeatable[1]

    async def _finished(self, reason: str) -> str:
        if (session := self._session) is None:
            if reason == "shutdown":
                raise Busy(STOPPING)
            raise UserError(f'{reason} before {{"signal": "start"}}; send that first')
        with self._service.metrics.finals.time():
            await session.finish()
        return await asyncio.to_thread(self._last_reply, session, reason)

    def _last_reply(self, session: Session, reason: str) -> str:
        """`times` has only the room that is left, or PaddleSpeech's client would lose the text."""
        words = [word for final in session.finals for word in final.words]
        times = [{"w": x.word, "bg": round(x.start, 3), "ed": round(x.end, 3)} for x in words]
        reply = {
            "status": "ok",
            "signal": "finished",
            **self._texts(session.finals, "result", "translation"),
            "times": [],
            "times_omitted": len(times),
            "finals": self._new_finals(session),
            "seconds": round(session.seconds, 3),
            "reason": reason,
            **self._subtitles(session.finals),
        }
        sizes = list(accumulate(len(_compact(each).encode()) + 1 for each in reversed(times)))
        omitted = len(times) - bisect(sizes, REPLY_BYTES - len(_compact(reply).encode()))
        return _compact(reply | {"times": times[omitted:], "times_omitted": omitted})

    def _subtitles(self, finals: list[StreamResult]) -> dict[str, str]:
        return {kind: "".join(subtitles(finals, kind)) for kind in self._options.subtitles}

    def _new_finals(self, session: Session) -> list[dict[str, Any]]:
        new = slice(self._reported, len(session.finals))
        self._reported = new.stop
        return [
            {
                **self._texts([each], "text", "translation"),
                "first_pass": self._heard(first_pass),
                "start": each.start,
                "end": each.end,
                "words": list(map(asdict, each.words)),
                **self._subtitles([each]),
            }
            for each, first_pass in zip(session.finals[new], session.first_passes[new], strict=True)
        ]

    def _texts(self, results: list[StreamResult], heard: str, translated: str) -> dict[str, str]:
        texts = {heard: [self._heard(each) for each in results]}
        if self._service.model.engine.spec.translates:
            texts[translated] = [each.text for each in results]
        return {key: join_words(list(filter(None, parts))) for key, parts in texts.items()}

    def _heard(self, result: StreamResult) -> str:
        """A model that only translates has its translation in the transcript's place too."""
        return result.heard if self._service.model.transcriber else result.text


def _command(text: str) -> dict[str, Any]:
    try:
        command = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return command if isinstance(command, dict) else {}
