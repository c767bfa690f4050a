"""OpenAI's two audio endpoints, which take a whole recording."""

import asyncio
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import IO, Any, Literal, TypeVar

from fastapi import Request
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from paddle_u2.audio.reading import read_blocks
from paddle_u2.errors import UserError
from paddle_u2.server.fields import count_hotwords, parse
from paddle_u2.server.service import Service
from paddle_u2.streaming.base import StreamingModel
from paddle_u2.streaming.results import StreamResult, TranslationResult, final_increments
from paddle_u2.streaming.subtitles import subtitles
from paddle_u2.streaming.transcriber import Hotwords

MAX_FIELD_BYTES = 2**15
OTHER_FIELDS = 50  # besides the hotwords, each of which is one
Step = TypeVar("Step")


class Options(BaseModel):
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = []
    keywords: list[str] = []
    subtitles: list[Literal["srt", "vtt"]] = Field([], max_length=2)
    language: str = Field("unknown", max_length=50)
    stream: bool = False


@dataclass(frozen=True)
class Endpoint:
    service: Service
    task: str
    model: StreamingModel | None  # None if the model cannot do this task

    async def answer(self, request: Request) -> Response:
        if self.model is None:
            raise UserError(f"this model cannot {self.task}; use the other audio endpoint")
        limits = self.service.limits
        with self.service.admit_upload():
            async with request.form(
                max_files=1,
                max_fields=limits.hotwords + OTHER_FIELDS,
                max_part_size=MAX_FIELD_BYTES,
            ) as form:
                if not isinstance(file := form.get("file"), UploadFile):
                    raise UserError("send the recording as the field 'file' of a multipart form")
                lists = ("timestamp_granularities", "keywords", "subtitles")
                listed = {key: form.getlist(key) + form.getlist(f"{key}[]") for key in lists}
                options = parse(Options, {**form, **listed})
                if options.stream:
                    raise UserError("stream is not offered here; use the WebSocket for live text")
                count_hotwords(options.keywords, limits)
                gone = asyncio.ensure_future(request.receive())  # all that can come now
                try:
                    return await asyncio.get_running_loop().run_in_executor(
                        self.service.scheduler.uploads,
                        lambda: self._render(
                            options, *self._decode(file.file, options.keywords, gone)
                        ),
                    )
                finally:
                    gone.cancel()

    def _decode(
        self, upload: IO[bytes], hotwords: Hotwords, gone: asyncio.Future
    ) -> tuple[list[StreamResult], float]:
        assert self.model
        rate, longest = self.model.sample_rate, self.service.limits.upload_seconds
        with self.service.scheduler.upload_turn() as give_way:

            def in_turns(steps: Iterable[Step]) -> Iterator[Step]:
                for step in steps:
                    give_way()
                    if gone.done():
                        raise ClientDisconnect
                    yield step

            # Read once without the model, so that a long or damaged file is refused quickly.
            samples = 0
            with closing(read_blocks(upload, rate)) as blocks:
                for block in in_turns(blocks):
                    if (samples := samples + len(block)) > longest * rate:
                        raise UserError(f"the recording lasts over {longest:g} s; send it in parts")
            with closing(read_blocks(upload, rate)) as blocks:
                results = self.model.decode_blocks(in_turns(blocks), hotwords=hotwords)
                finals = list(in_turns(results))
        self.service.metrics.audio.labels("upload").inc(samples / rate)
        return finals, samples / rate

    def _render(self, options: Options, finals: list[StreamResult], seconds: float) -> Response:
        kind, text = options.response_format, "".join(final_increments(finals))
        if kind == "text":
            return PlainTextResponse(f"{text}\n")
        if kind in ("srt", "vtt"):
            return PlainTextResponse("".join(subtitles(finals, kind)))
        body: dict[str, Any] = {"text": text}
        body |= {each: "".join(subtitles(finals, each)) for each in options.subtitles}
        if kind == "verbose_json":
            body |= {"task": self.task, "language": options.language, "duration": seconds}
            body["segments"] = [_segment(number, each) for number, each in enumerate(finals)]
            if "word" in options.timestamp_granularities and self.task == "transcribe":
                body["words"] = [asdict(word) for each in finals for word in each.words]
        return JSONResponse(body)


def _segment(number: int, final: StreamResult) -> dict[str, Any]:
    """With all of Whisper's keys, since typed clients insist on them."""
    encoded = final.text.encode()
    logs = [math.log(max(word.confidence, 1e-9)) for word in final.words]
    return {
        "id": number,
        "start": final.start,
        "end": final.end,
        "text": final.text,
        **({"transcript": final.heard} if isinstance(final, TranslationResult) else {}),
        "tokens": final.tokens,
        "avg_logprob": fmean(logs or [0]),
        "compression_ratio": len(encoded) / len(zlib.compress(encoded)),
        **{"seek": 0, "temperature": 0.0, "no_speech_prob": 0.0},
    }


def error_response(status: int, message: str) -> Response:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = "invalid_api_key" if status == 401 else None
    body = {"error": {"message": message, "type": kind, "param": None, "code": code}}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
    return JSONResponse(body, status, headers.get(status))
