"""`StreamingST`: translation of recordings and live audio, with the transcript beside it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from paddle_u2.config.decoding import DecodeSettings, DynChunkTrainConfig
from paddle_u2.engines.loading import LoadedModel
from paddle_u2.search.bias import Bias
from paddle_u2.search.passes import check_settings, for_transcripts
from paddle_u2.search.simultaneous import read
from paddle_u2.streaming.base import StreamingModel, push_rows
from paddle_u2.streaming.endpoints import EndpointRules
from paddle_u2.streaming.results import Increments, TranslationResult
from paddle_u2.streaming.segmenter import Piece
from paddle_u2.streaming.stream import Segment, Stream
from paddle_u2.streaming.transcriber import Hotwords, Transcriber
from paddle_u2.text.words import whole_words

# A cut inside a sentence ruins its translation, and CTC's spikes make pauses look longer than they
# are. The decoder has learnt on sentences with little silence before them.
CTC_ENDPOINTS = EndpointRules(pause_ms=1300, idle_ms=1000)
LOUDNESS_ENDPOINTS = EndpointRules(pause_ms=600, idle_ms=400, lead_in_ms=160)


@dataclass
class TranslationContext:
    """The state of a batch of streams. Its first chunk sets the number of rows."""

    config: DynChunkTrainConfig
    streams: list[Stream] = field(default_factory=list)
    texts: list[Increments] = field(default_factory=list)


class StreamingST(StreamingModel[TranslationResult]):
    def __init__(
        self,
        model: LoadedModel,
        settings: DecodeSettings | None = None,
        endpoints: EndpointRules | None = None,
        transcripts: bool = True,
    ) -> None:
        """A recognition method, hotwords or a language model is the transcripts'."""
        super().__init__(model, settings, endpoints)
        spec = self.engine.spec
        self.endpoints = endpoints or (CTC_ENDPOINTS if spec.has_ctc else LOUDNESS_ENDPOINTS)
        self._translating = replace(self.settings, decoding_method="fullsentence")
        check_settings(spec, self._translating)
        if transcripts and (spec.has_ctc or spec.has_decoder):
            self.transcriber = Transcriber(model, for_transcripts(spec, self.settings))
        else:
            Bias.from_settings(self._translating, self.tokenizer)  # refuses any

    def stream(
        self,
        dynchunktrain_config: DynChunkTrainConfig | None = None,
        simultaneous: bool = True,
        *,
        hotwords: Hotwords = (),
    ) -> Stream[TranslationResult]:
        """Unless it is `simultaneous`, a segment is translated only once it has ended."""
        stream = super().stream(dynchunktrain_config, hotwords=hotwords)
        stream.simultaneous = simultaneous
        return stream

    def translate_file(
        self, path: str | Path, dynchunktrain_config: DynChunkTrainConfig | None = None
    ) -> str:
        """The whole translation: simultaneous if there is a config, and else by full sentences."""
        if dynchunktrain_config:
            return "".join(self.translate_file_streaming(path, dynchunktrain_config))
        return "".join(map(Increments(), self.decode_file(path)))

    def translate_file_streaming(
        self, path: str | Path, dynchunktrain_config: DynChunkTrainConfig | None = None
    ) -> Iterator[str]:
        """The simultaneous translation, in increments that concatenate to its whole text."""
        return filter(None, map(Increments(), self.stream_file(path, dynchunktrain_config)))

    # The batched low level

    def make_streaming_context(
        self, dynchunktrain_config: DynChunkTrainConfig | None = None
    ) -> TranslationContext:
        return TranslationContext(self._checked(dynchunktrain_config))

    def translate_chunk(
        self,
        context: TranslationContext,
        chunk: np.ndarray,
        chunk_len: np.ndarray | None = None,
        final: bool = False,
    ) -> list[str]:
        """Each row's new text, from samples [batch, n] of any length, as in `transcribe_chunk`."""
        if np.ndim(chunk) == 2 and not context.streams:
            context.streams = [self.stream(context.config) for _ in range(len(chunk))]
            context.texts = [Increments() for _ in context.streams]
        push_rows([stream.segmenter for stream in context.streams], chunk, chunk_len, final)
        rows = zip(context.texts, self.advance(context.streams), strict=True)
        return ["".join(map(increments, results)) for increments, results in rows]

    def _partials(self, news: Mapping[Stream, Piece]) -> list[TranslationResult | None]:
        reading = [each for each in news if each.simultaneous and each.segment.has_speech]
        hidden = [
            np.concatenate(each.segment.hidden + [held.hidden for held in news[each].held])
            for each in reading
        ]
        agreements = [each.segment.agreement for each in reading]
        read(self.engine, agreements, hidden, [False] * len(reading), self._translating)
        return [self._partial(stream.segment) for stream in news]

    def _partial(self, segment: Segment) -> TranslationResult | None:
        tokens = segment.agreement.tokens.copy()
        text, heard = whole_words(self.tokenizer, tokens), self.tokenizer.decode(segment.best())
        if not segment.has_speech or (text, heard) == (segment.shown or ("", "")):
            return None
        segment.shown = text, heard
        transcript = heard if self.transcriber else None
        return TranslationResult(text, False, segment.start, segment.end, tokens, transcript)

    def _has_result(self, segment: Segment) -> bool:
        return segment.has_speech

    def _finals(self, segments: Sequence[Segment]) -> list[TranslationResult]:
        agreements = [each.agreement for each in segments]
        hidden = [np.concatenate(each.hidden) for each in segments]
        read(self.engine, agreements, hidden, [True] * len(segments), self._translating)
        results = []
        for each in segments:
            text, tokens = self.tokenizer.decode(each.agreement.tokens), each.agreement.tokens
            results.append(TranslationResult(text, True, each.start, each.end, tokens, None))
        if not self.transcriber:
            return results
        return [
            replace(result, transcript=heard.text, words=heard.words)
            for result, heard in zip(results, self.transcriber.finals(segments), strict=True)
        ]
